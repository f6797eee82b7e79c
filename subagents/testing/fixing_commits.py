"""Finding the commits whose own tests prove them, and judging another change by those tests."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal

from subagents.base.errors import GitError
from subagents.base.text import shorten
from subagents.checkouts.private_git import PrivateGit
from subagents.core.test_run import TestRun
from subagents.engine import Context
from subagents.git.command import as_lines
from subagents.git.queries import raw_changes
from subagents.git.replays import commits_to_replay
from subagents.git.repository import Repository
from subagents.sandbox.causes import NOT_FOUND_CODE
from subagents.settings.schema import RepoSettings
from subagents.testing.paths import is_prose_path, is_test_path, sets_up_tests, tree_with_files_of
from subagents.testing.run_requests import run_in_this_process
from subagents.testing.runs import TestedTree
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import open_trial_trees

# Most commits change no test, so this many are read for each one that is wanted.
_READ_PER_WANTED_COMMIT = 50
# The search ends once the tests have ruled out this many commits in a row. The test command then
# probably does not suit code of that age.
_MOST_MISSES_IN_A_ROW = 10
_LONGEST_SUBJECT = 100


@dataclass(frozen=True)
class FixingCommit:
    """A commit that may be a fix. Its `message` is redacted."""

    sha: str
    parent: str
    message: str

    @property
    def subject(self) -> str:
        return shorten(self.message.partition("\n")[0], _LONGEST_SUBJECT)


@dataclass(frozen=True)
class CheckedCommit:
    """A commit that was looked at. With a `reason`, it is skipped."""

    sha: str
    subject: str
    reason: str | None


@dataclass(frozen=True)
class Judgement:
    """What a commit's tests say of a change. With `setup_failed`, they can say nothing."""

    verdict: Literal["fixed", "not_fixed", "setup_failed"]
    reason: str


def _decides_what_tests_run(path: str) -> bool:
    """Return whether a change of this file could make the tests pass without mending anything."""
    return is_test_path(path) or sets_up_tests(path)


@dataclass(frozen=True)
class FixTests:
    """Runs a repository's tests as its past commits have them. No stored result is used."""

    context: Context
    repository: Repository
    commands: RepoSettings

    async def find_commits(
        self, most: int, progress: Callable[[CheckedCommit], None]
    ) -> list[FixingCommit]:
        """Return up to `most` of the latest commits whose tests fail without them, and pass with.

        `progress` hears of every commit that is looked at.
        """
        found: list[FixingCommit] = []
        misses_in_a_row = 0
        history = await commits_to_replay(self.repository, most * _READ_PER_WANTED_COMMIT)
        for sha, parent, message in history:
            commit = FixingCommit(sha, parent, self.context.redact(message.strip()))
            try:
                reason = await self._why_files_do_not_suit(commit)
                if reason is None:
                    reason = await self._why_tests_do_not_suit(commit)
                    misses_in_a_row = misses_in_a_row + 1 if reason else 0
            except GitError as error:
                reason = f"Git cannot read it: {error}."
            progress(CheckedCommit(sha, commit.subject, reason))
            if reason is None:
                found.append(commit)
            if len(found) == most or misses_in_a_row == _MOST_MISSES_IN_A_ROW:
                break
        return found

    async def judge(self, commit: FixingCommit, changed_in: PrivateGit, tree: str) -> Judgement:
        """Run the tests of `commit` on `tree`, which was made from its parent in `changed_in`."""
        async with self._open_parent(commit) as parent:
            change = await changed_in.commit_tree(tree, commit.parent)
            pack = ("pack-objects", "-q", "--revs", str(parent.git.storage.objects / "pack/pack"))
            await changed_in.git(*pack, stdin=as_lines([change, f"^{commit.parent}"]))
            run = await self._run(parent, change, tests_of=commit)
            if run.status == "passed":
                return Judgement("fixed", "The commit's tests pass.")
            if not _is_plain_failure(run) or run.code is None:
                # The change may have broken the set-up, or made the tests hang. It is to blame
                # only if the real commit still passes.
                control = await self._run(parent, commit.sha, tests_of=commit)
                if control.status != "passed":
                    return Judgement("setup_failed", f"The real commit fails now too. {control}.")
        return Judgement("not_fixed", f"{run}.")

    async def _why_files_do_not_suit(self, commit: FixingCommit) -> str | None:
        """Return why the files that a commit changes rule it out, or None if they do not."""
        changes = await raw_changes(self.repository.git, commit.parent, commit.sha)
        paths = [change.path for change in changes]
        tests = [path for path in paths if is_test_path(path)]
        sources = [path for path in paths if not (is_test_path(path) or is_prose_path(path))]
        if not tests:
            return "It changes no test."
        if not sources:
            return "It changes no source file."
        prefix = self.repository.prefix_in(self.context.settings.workspace)
        is_hidden = self.context.permissions.guard("read_file")
        is_write_guarded = self.context.permissions.guard("write_file")
        has_hidden_test = any(is_hidden(prefix + path) for path in tests)
        if has_hidden_test or any(is_write_guarded(prefix + path) for path in sources):
            return "A rule guards a file that it changes."
        return None

    async def _why_tests_do_not_suit(self, commit: FixingCommit) -> str | None:
        """Return why a commit's tests cannot judge a fix, or None if they can."""
        async with self._open_parent(commit) as parent:
            run = await self._run(parent, commit.sha, tests_of=commit)
            if run.status != "passed":
                return f"It does not pass its own tests. {run}."
            # After a single failure by chance, any change at all would count as a fix.
            for _ in range(2):
                run = await self._run(parent, commit.parent, tests_of=commit)
                if run.status == "passed":
                    return "Its tests pass without its change."
                if not _is_plain_failure(run):
                    return f"Its tests cannot run without its change. {run}."
        return None

    @asynccontextmanager
    async def _open_parent(self, commit: FixingCommit) -> AsyncIterator[TestedTree]:
        """Yield the tree of a commit's parent, in a git folder that is deleted afterwards."""
        async with open_trial_trees(self.context, self.repository, commit.parent) as trees:
            commands = self.commands.for_search()
            yield await trees.tree_to_test((commit.parent,), commands, is_from_fork=False)

    async def _run(self, parent: TestedTree, source: str, *, tests_of: FixingCommit) -> TestRun:
        """Test the commit `source`, with the tests, manifests and build files of `tests_of`."""
        tree = await tree_with_files_of(parent.git, source, tests_of.sha, _decides_what_tests_run)
        return await run_in_this_process(self.context, replace(parent, tree=tree))


def _is_plain_failure(run: TestRun) -> bool:
    """Return whether the tests ran and failed, as opposed to being unable to run."""
    return TestTally().plus(run).failures > 0 and run.code != NOT_FOUND_CODE
