"""Running a repository's tests on one exact tree: in a fresh folder, sandboxed, with no token."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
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
from subagents.sandbox.bubblewrap import Sandbox
from subagents.settings.schema import RepoSettings, Settings
from subagents.store.base import now
from subagents.store.checkouts import TestRunRow
from subagents.testing.installs import AskForNetwork, copy_install, ensure_install, setup_step
from subagents.testing.run_files import RunFiles
from subagents.testing.run_folders import open_run_folder, writing_to_home
from subagents.testing.steps import (
    NOT_FOUND_CODE,
    RunStep,
    SetupFailed,
    execute_setup,
    execute_step,
)
from subagents.testing.tally import TestTally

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
        return TestRun(**row.result) if row else TestRun("not run")

    async def tally(self) -> TestTally:
        """Return the tally of the earlier runs on this tree. This runs nothing."""
        return await self.context.database.read(self._read_tally)

    async def lacks_changes_since(self, commit: str) -> bool:
        """Return whether the tree differs from `commit` in a file that test runs do not have."""
        return await self._files.lack_changes(commit, self.tree)

    async def run(self, sandbox: Sandbox, may_connect: AskForNetwork) -> TestRun:
        """Run the tests, and store and return the result.

        `may_connect` is asked before `setup` gets the network on a fork's code.
        """
        if await sandbox.problem():
            result = TestRun("not run", "there is no sandbox here; gofer doctor says why")
        else:
            result = await self._run_in_fresh_folder(sandbox, may_connect)
        await self.context.database.write(lambda session: self._store(session, result))
        return result

    async def _run_in_fresh_folder(self, sandbox: Sandbox, may_connect: AskForNetwork) -> TestRun:
        """Run the tests in a folder that is deleted afterwards, so no run affects the next."""
        async with open_run_folder(self.context.settings.home) as scratch:
            try:
                with writing_to_home():
                    return await self._install_and_test(sandbox, scratch, may_connect)
            except SetupFailed as failure:
                return failure.result

    async def _install_and_test(
        self, sandbox: Sandbox, scratch: Path, may_connect: AskForNetwork
    ) -> TestRun:
        """Put the dependencies and the tree into `scratch`, and run the tests with no network."""
        folder = scratch / "run"
        setup = self.commands.setup
        repeated_setup = None
        if setup:
            install = await ensure_install(
                self._files,
                sandbox,
                tree=self.tree,
                is_unedited=self.is_unedited,
                setup=setup,
                scratch=scratch,
                may_connect=may_connect,
            )
            timeout = self.context.settings.test_timeout
            if self.is_unedited:
                # What `setup` built in another commit's tree would stand in for this one's files,
                # so only the home folder, with its download caches, is reused.
                await copy_install(install / "home", folder / "home", timeout)
                repeated_setup = await setup_step(self._files, setup, may_connect)
            else:
                await copy_install(install, folder, timeout)
        async with sandbox.test_slots:
            written = await self._files.write(self.tree, folder, is_committed=self.is_unedited)
            if repeated_setup:
                await execute_setup(self.context, sandbox, repeated_setup, written)
            tests = RunStep(self.commands.test or "", has_network=False)
            return await execute_step(self.context, sandbox, tests, written)

    @cached_property
    def _files(self) -> RunFiles:
        return RunFiles(self.context, self.git, self.topic)

    @property
    def _key(self) -> str:
        """Return the key under which the results of these commands on this tree are stored."""
        parts = [self.tree, self.commands.setup, self.commands.test]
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

    def _store(self, session: Session, result: TestRun) -> None:
        """Store `result` as this tree's last, and add it to the tally if it is about the tree."""
        tally = self._read_tally(session)
        # A missing program, a busy machine or a registry that is down says nothing of the tree.
        is_about_tree = result.status != "not run" and result.code not in (None, NOT_FOUND_CODE)
        if is_about_tree:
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
