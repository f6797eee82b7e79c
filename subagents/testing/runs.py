"""Running a repository's tests on one exact tree: in a fresh folder, sandboxed, with no token."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Self

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from subagents.base.errors import UsageError
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.repo_settings import settings_of, table_heading
from subagents.checkouts.topic import Topic, TopicWork
from subagents.core.context import BaseContext
from subagents.core.test_run import Reproduction, TestRun
from subagents.git.repository import Repository
from subagents.sandbox.causes import NOT_FOUND_CODE
from subagents.sandbox.sandbox import Sandbox
from subagents.settings.schema import RepoSettings, Settings
from subagents.store.base import now
from subagents.store.checkouts import TestRunRow
from subagents.testing.bytecode import reusing_bytecode
from subagents.testing.cross_checks import checked_for_a_choice, checked_past_failures
from subagents.testing.history import TestHistory, change_history
from subagents.testing.installs import ensure_install
from subagents.testing.run_files import RunFiles, Underlays, WrittenTree
from subagents.testing.run_folders import open_run_folder, writing_to_home
from subagents.testing.runners.harness import ALL_TESTS, Selection
from subagents.testing.steps import (
    AskForNetwork,
    OutputListener,
    SetupFailed,
    StepRunner,
)
from subagents.testing.tally import TestTally

NO_SANDBOX = TestRun("not run", "there is no sandbox here; gofer doctor says why", is_confined=True)
_TALLY_JSON = TypeAdapter(TestTally)
_REPRODUCTIONS_JSON = TypeAdapter(tuple[Reproduction, ...])
_SECONDS_PER_HOUR = 3600


def commands_for(settings: Settings, repository: Repository, test: str | None) -> RepoSettings:
    """Return the operator's commands for a repository, with `test` in place of theirs if given.

    Raises UsageError if that leaves no test command.
    """
    commands = settings_of(settings, repository)
    test = (test or "").strip() or commands.test
    if not test:
        raise UsageError(
            f"{repository.name} has no test command. Whoever runs Gofer can set test and setup "
            f"under {table_heading(repository)} in gofer.toml; gofer doctor suggests them. "
            "In the terminal, --run gives one too."
        )
    if test == commands.test:
        return commands
    # These two describe the operator's runner, which another command may not use.
    return replace(commands, test=test, report=None, test_only=None)


@dataclass(frozen=True)
class TestedTree:
    """One git tree with its test commands. It runs the tests, and remembers how they ended."""

    context: BaseContext
    git: PrivateGit
    topic: Topic
    tree: str
    commands: RepoSettings
    # Whether the tree is a commit's own, as in a search. A `setup` that may build the tree then
    # runs again before the tests.
    is_unedited: bool = False
    # Whether it is the working tree of the person at the terminal, who has asked for this run.
    is_persons_own: bool = False
    selection: Selection = ALL_TESTS
    # The tests get these beyond the operator's `env`. Such a run is only ever attempted.
    variables: Mapping[str, str] = field(default_factory=dict)
    # By path, the lines of which a run is to tell whether the tests reach them.
    measured: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # The tests do not pass while one of these still makes a flaky test fail.
    reproductions: tuple[Reproduction, ...] = ()

    @classmethod
    def of(cls, context: BaseContext, work: TopicWork, tree: str) -> Self:
        """Return a tree of a conversation's work, with the operator's commands."""
        commands = settings_of(context.settings, work.source)
        reproductions = _REPRODUCTIONS_JSON.validate_python(work.topic.reproductions.values())
        return cls(context, work.git, work.topic, tree, commands, reproductions=reproductions)

    async def result(self) -> TestRun:
        """Return how the last run on this very tree ended. This runs nothing."""
        if not self.commands.test:
            return TestRun("not run", "no test command is set")
        row = await self.context.database.read(self._find_row)
        return TestRun.from_stored(row.result) if row else TestRun("not run")

    async def tally(self) -> TestTally:
        """Return the tally of the earlier runs on this tree. This runs nothing."""
        return await self.context.database.read(self._read_tally)

    async def lacks_changes_since(self, commit: str) -> bool:
        """Return whether the tree differs from `commit` in a file that test runs do not have."""
        return await self._files.lack_changes(commit, self.tree)

    async def may_have_failed_for_a_lack(self, result: TestRun) -> bool:
        """Return whether a run failed while it lacked a submodule or Git LFS content."""
        return result.status == "failed" and bool((await self._files.plan(self.tree)).missing)

    async def run(
        self, sandbox: Sandbox, may_connect: AskForNetwork, on_output: OutputListener | None = None
    ) -> TestRun:
        """Run the tests and then `lint`, and store and return the result.

        `may_connect` is asked before `setup` gets the registries on a fork's code. `on_output` gets
        what the commands print as they go, redacted and in whole lines.
        """
        result = await self._attempt(sandbox, may_connect, on_output, looks_past_failures=True)
        if result.status != "not run":
            for reproduction in self.reproductions:
                result = await self._checked_against(reproduction, result, sandbox, may_connect)
        had_lack = await self.may_have_failed_for_a_lack(result)
        return await self.context.database.write(
            lambda session: self._store(session, result, had_lack=had_lack)
        )

    async def attempt(self, sandbox: Sandbox, may_connect: AskForNetwork) -> TestRun:
        """Run the tests, only to see how some of them end, and store nothing."""
        return await self._attempt(sandbox, may_connect, None, looks_past_failures=False)

    def varied(self, selection: Selection, variables: Mapping[str, str]) -> Self:
        """Return this tree with other tests chosen, and with more variables for their command."""
        commands = self.commands.for_search()
        plain = replace(self, commands=commands, measured={}, reproductions=())
        return replace(plain, selection=selection, variables=variables)

    async def amend(self, result: TestRun) -> None:
        """Replace the stored result of the last run, once more is known about it."""

        def replace_result(session: Session) -> None:
            row = self._find_row(session)
            if row:
                row.result = asdict(replace(result, ran_tests=()))

        await self.context.database.write(replace_result)

    async def _attempt(
        self,
        sandbox: Sandbox,
        may_connect: AskForNetwork,
        on_output: OutputListener | None,
        *,
        looks_past_failures: bool,
    ) -> TestRun:
        """Run the tests. Only a run of all of them is followed by `lint`."""
        if await sandbox.problem():
            return NO_SANDBOX
        steps = StepRunner(self.context, sandbox, self.commands, may_connect, on_output)
        try:
            async with self.laid_out(steps) as written:
                result = await steps.run_tests(
                    written, self.selection, self.variables, self.measured
                )
                if self.selection.tests:
                    return await checked_for_a_choice(result, steps, written)
                if looks_past_failures:
                    result = await checked_past_failures(result, steps, written)
                if self.commands.lint:
                    result = replace(result, lint=await steps.run(self.commands.lint, written))
                return result
        except SetupFailed as failure:
            return failure.result

    async def _checked_against(
        self,
        reproduction: Reproduction,
        result: TestRun,
        sandbox: Sandbox,
        may_connect: AskForNetwork,
    ) -> TestRun:
        """Return `result` with what a flaky test's reproduction says, as no pass if it fails."""
        tested = self.varied(Selection(tests=reproduction.tests), reproduction.variables)
        subject = f"the reproduction of {reproduction.test}"
        for _ in range(reproduction.times):
            run = await tested.attempt(sandbox, may_connect)
            has_passed = (
                reproduction.test in run.passed_tests if run.counts else run.status == "passed"
            )
            if has_passed and not run.absent_tests:
                continue
            has_failed = run.status == "failed"
            verdict = "still fails" if has_failed else f"cannot be run: {run.detail}"
            return replace(
                result,
                status="failed" if has_failed or result.status == "failed" else "not run",
                detail=f"{result.detail}, but {subject} {verdict}",
                output=run.output,
                counts=None,
                failures=(*run.failures, *result.failures),
            )
        return replace(result, detail=f"{result.detail}, and {subject} passes")

    @asynccontextmanager
    async def laid_out(self, steps: StepRunner) -> AsyncIterator[WrittenTree]:
        """Yield the tree with its dependencies, in a folder that is deleted afterwards.

        The block holds one of the sandbox's test slots. Raises SetupFailed.
        """
        async with open_run_folder(self.context.settings.home) as folder:
            with writing_to_home():
                underlays = Underlays()
                repeats_setup = False
                if self.commands.setup:
                    install = await ensure_install(self._files, steps, self.tree)
                    repeats_setup = install.is_stale_for(self.tree, in_doubt=self.is_unedited)
                    # What `setup` built in another tree would stand in for this one's files, so
                    # a repeated one gets only the home folder, with its downloads.
                    with_tree = not repeats_setup
                    underlays = await install.lend(steps.sandbox, folder, with_tree=with_tree)
                has_registries = repeats_setup and await steps.may_reach_registries(self.topic)
                async with steps.sandbox.test_slots:
                    written = await self._files.write(
                        steps.sandbox, self.tree, folder, underlays=underlays
                    )
                    if repeats_setup:
                        await steps.set_up(written, has_registries=has_registries)
                    async with self._with_bytecode(steps, written, underlays):
                        yield written

    def _with_bytecode(
        self, steps: StepRunner, written: WrittenTree, underlays: Underlays
    ) -> AbstractAsyncContextManager[None]:
        """Reuse compiled modules, unless each run is in another place, which they would name."""
        if not steps.sandbox.moves_folders:
            return nullcontext()
        layers = filter(None, [written.folder / "tree", underlays.tree])
        folders = [layer.resolve() for layer in layers]
        command = self.commands.test or ""
        return reusing_bytecode(
            self._files, self.tree, command, folders, is_persons_own=self.is_persons_own
        )

    @cached_property
    def _files(self) -> RunFiles:
        return RunFiles(self.context, self.git, self.topic)

    @property
    def _key(self) -> str:
        """Return the key under which the results of these commands on this tree are stored."""
        parts: list[object] = [self.tree, self.commands.setup, self.commands.test]
        if self.commands.env or self.commands.services:
            parts += [sorted(self.commands.env.items()), self.commands.services]
        if self.commands.lint:
            parts += ["lint", self.commands.lint]
        if self.commands.report:
            parts += ["report", self.commands.report]
        if self.selection != ALL_TESTS:
            parts += [self.selection, self.commands.test_only]
        parts += self.reproductions
        parts += sorted(self.measured.items())
        if self.commands.setup and self.is_unedited:  # A repeated setup can change the result.
            parts.append("anew")
        return self._files.cache_key(*parts)

    def _find_row(self, session: Session) -> TestRunRow | None:
        return session.get(TestRunRow, self._key)

    def _find_recent_row(self, session: Session) -> TestRunRow | None:
        """Return the row unless it has expired: a result also depends on the machine and date."""
        row = self._find_row(session)
        if not (row and row.tally):
            return None
        age_in_hours = (now() - row.created_at).total_seconds() / _SECONDS_PER_HOUR
        return row if age_in_hours <= self.context.settings.cache_hours else None

    def _read_tally(self, session: Session) -> TestTally:
        """Return the stored tally, or an empty one if it is flaky or old, or the cache is off."""
        row = self._find_recent_row(session)
        if not (row and self.context.use_cache):
            return TestTally()
        tally = _TALLY_JSON.validate_python(row.tally)
        return TestTally() if tally.is_flaky else tally

    def _store(self, session: Session, result: TestRun, *, had_lack: bool) -> TestRun:
        """Store `result` as this tree's last, and add it to the tally if it is about the tree.

        Return it with its flaky tests marked.
        """
        tally = self._read_tally(session)
        # A missing program, a busy machine or a registry that is down says nothing of the tree.
        has_verdict = result.status != "not run" or bool(result.absent_tests)
        if has_verdict and result.code not in (None, NOT_FOUND_CODE) and not had_lack:
            result = self._added_to_history(session, result)
            tally = tally.plus(result)
        row = TestRunRow(
            key=self._key,
            result=asdict(replace(result, ran_tests=())),  # The tally has them.
            tally=_TALLY_JSON.dump_python(tally, mode="json"),
            guild_id=self.context.caller.guild_id,
            user_id=self.context.caller.user_id,
            created_at=now(),
        )
        session.merge(row)
        return result

    def _added_to_history(self, session: Session, result: TestRun) -> TestRun:
        """Add a run to its tests' history, and return it with the flaky ones marked.

        A fork's run is left out, or a stranger could have any test taken for flaky.
        """
        if self.topic.is_from_fork or not result.counts:
            return result
        row = self._find_recent_row(session)
        last = TestRun("not run")
        if row:
            ran_tests = _TALLY_JSON.validate_python(row.tally).ran_tests
            last = replace(TestRun.from_stored(row.result), ran_tests=ran_tests)

        def add_run(history: TestHistory) -> set[str]:
            history.note_run(result, last)
            return {test for test, record in history.records.items() if record.is_flaky}

        flaky = change_history(session, self.git.source, add_run)
        failures = (replace(each, is_flaky=each.id in flaky) for each in result.failures)
        return replace(result, failures=tuple(failures))


async def last_test_run(context: BaseContext, work: TopicWork, tree: str) -> TestRun:
    """Return how the last run of the tests on `tree` ended. This runs nothing."""
    return await TestedTree.of(context, work, tree).result()
