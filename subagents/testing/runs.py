"""Running a repository's tests on one exact tree: in a fresh folder, sandboxed, with no token."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from subagents.base.errors import UsageError
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.repo_settings import settings_of, table_heading
from subagents.checkouts.topic import Topic, TopicWork
from subagents.core.context import BaseContext
from subagents.core.test_run import TestRun
from subagents.git.repository import Repository
from subagents.sandbox.causes import NOT_FOUND_CODE
from subagents.sandbox.sandbox import Sandbox
from subagents.settings.schema import RepoSettings, Settings
from subagents.store.base import now
from subagents.store.checkouts import TestRunRow
from subagents.testing.installs import ensure_install
from subagents.testing.run_files import RunFiles, Underlays, WrittenTree
from subagents.testing.run_folders import open_run_folder, writing_to_home
from subagents.testing.steps import (
    AskForNetwork,
    OutputListener,
    SetupFailed,
    StepRunner,
)
from subagents.testing.tally import TestTally

NO_SANDBOX = TestRun("not run", "there is no sandbox here; gofer doctor says why", is_confined=True)
_TALLY_JSON = TypeAdapter(TestTally)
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
    return replace(commands, test=test)


@dataclass(frozen=True)
class TestedTree:
    """One git tree with its test commands. It runs the tests, and remembers how they ended."""

    context: BaseContext
    git: PrivateGit
    topic: Topic
    tree: str
    commands: RepoSettings
    # Whether the tree is a commit's own, as in a search. `setup` then runs again before the tests,
    # since it may have changed with the commit, or may build the tree.
    is_unedited: bool = False

    @classmethod
    def of(cls, context: BaseContext, work: TopicWork, tree: str) -> Self:
        """Return a tree of a conversation's work, with the operator's commands."""
        return cls(context, work.git, work.topic, tree, settings_of(context.settings, work.source))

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
        if await sandbox.problem():
            result = NO_SANDBOX
        else:
            steps = StepRunner(self.context, sandbox, self.commands, may_connect, on_output)
            try:
                async with self.laid_out(steps) as written:
                    result = await steps.run(self.commands.test or "", written)
                    if self.commands.lint:
                        lint = await steps.run(self.commands.lint, written)
                        result = replace(result, lint=lint)
            except SetupFailed as failure:
                result = failure.result
        had_lack = await self.may_have_failed_for_a_lack(result)
        await self.context.database.write(
            lambda session: self._store(session, result, had_lack=had_lack)
        )
        return result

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
                    repeats_setup = self.is_unedited or install.is_stale_for(self.tree)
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
                    yield written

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
        if self.commands.setup and self.is_unedited:  # A repeated setup can change the result.
            parts.append("anew")
        return self._files.cache_key(*parts)

    def _find_row(self, session: Session) -> TestRunRow | None:
        return session.get(TestRunRow, self._key)

    def _read_tally(self, session: Session) -> TestTally:
        """Return the stored tally, or an empty one if it is flaky or too old, or the cache is off.

        A result also depends on the machine and the date, so a tally expires with the cache.
        """
        row = self._find_row(session)
        if not (row and row.tally and self.context.use_cache):
            return TestTally()
        tally = _TALLY_JSON.validate_python(row.tally)
        age_in_hours = (now() - row.created_at).total_seconds() / _SECONDS_PER_HOUR
        if tally.is_flaky or age_in_hours > self.context.settings.cache_hours:
            return TestTally()
        return tally

    def _store(self, session: Session, result: TestRun, *, had_lack: bool) -> None:
        """Store `result` as this tree's last, and add it to the tally if it is about the tree."""
        tally = self._read_tally(session)
        # A missing program, a busy machine or a registry that is down says nothing of the tree.
        is_about_tree = result.status != "not run" and result.code not in (None, NOT_FOUND_CODE)
        if is_about_tree and not had_lack:
            tally = tally.plus(result)
        row = TestRunRow(
            key=self._key,
            result=asdict(result),
            tally=asdict(tally),
            guild_id=self.context.caller.guild_id,
            user_id=self.context.caller.user_id,
            created_at=now(),
        )
        session.merge(row)


async def last_test_run(context: BaseContext, work: TopicWork, tree: str) -> TestRun:
    """Return how the last run of the tests on `tree` ended. This runs nothing."""
    return await TestedTree.of(context, work, tree).result()
