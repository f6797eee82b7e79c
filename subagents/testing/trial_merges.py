"""The trees that a search tests: commits, and trial merges of several commits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GitError
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.topic import Topic
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.radar.scanner import scanner_of
from subagents.radar.scratch import MergeResult, TrialRepository, open_trial_repository
from subagents.settings.schema import RepoSettings
from subagents.testing.paths import is_test_path, tree_with_files_of
from subagents.testing.run_folders import (
    HomeIsFull,
    mentions_full_disk,
    open_run_folder,
    writing_to_home,
)
from subagents.testing.runners.harness import Selection
from subagents.testing.runs import TestedTree

# A commit, followed by the commits that are merged onto it.
Commits = tuple[str, ...]


class TrialTrees:
    """A repository's commits and their trial merges, in a git folder of Gofer's own."""

    def __init__(self, context: Context, git: PrivateGit, scratch: TrialRepository) -> None:
        self._context = context
        self._git = git
        self._scratch = scratch
        # The result of each list of commits that was merged, or None if it has a conflict.
        self._merges: dict[Commits, str | None] = {}

    async def merge(self, commits: Commits) -> str | None:
        """Merge the commits in order, and return the last merge commit, or None if git cannot.

        A single commit is returned as it is. Lists that begin alike share their merges.
        """
        head = commits[0]
        for length in range(2, len(commits) + 1):
            prefix = commits[:length]
            if prefix not in self._merges:
                self._merges[prefix] = await self._merge_two(head, prefix[-1])
            merged = self._merges[prefix]
            if merged is None:
                return None
            head = merged
        return head

    async def tree_to_test(
        self,
        commits: Commits,
        commands: RepoSettings,
        *,
        is_from_fork: bool,
        tests: tuple[str, ...] = (),
        tests_from: str | None = None,
    ) -> TestedTree:
        """Return the tree of the merged commits, ready to run `tests` or else all. Raises GitError.

        It has the test files of the commit `tests_from`, if that is given.
        """
        head = await self.merge(commits)
        if head is None:
            raise GitError("git cannot merge some of the branches without the others")
        topic = Topic(branch="", start=commits[0], parents=[head], is_from_fork=is_from_fork)
        if tests_from:
            tree = await tree_with_files_of(self._git, head, tests_from, is_test_path)
        else:
            tree = await self._git.tree_of(head)
        selection = Selection(tests=tests)
        return TestedTree(
            self._context, self._git, topic, tree, commands, is_unedited=True, selection=selection
        )

    async def _merge_two(self, ours: str, theirs: str) -> str | None:
        """Return a new commit that merges two commits, or None if they do not merge cleanly."""
        pair = (ours, theirs)
        merges = await self._scratch.merge([pair])
        merge = merges[pair]
        # A merge's objects are written to GOFER_HOME, and a lack of room there is no conflict.
        if isinstance(merge, GitError) and mentions_full_disk(str(merge)):
            raise HomeIsFull
        if not (isinstance(merge, MergeResult) and merge.clean):
            return None
        commits = await self._scratch.commit({pair: merge})
        return commits[pair]


@asynccontextmanager
async def open_trial_trees(
    context: Context, source: Repository, trunk: str
) -> AsyncIterator[TrialTrees]:
    """Yield a place to merge and test the commits of `source`, which is deleted afterwards.

    `trunk` is a commit near those that will be merged, such as the default branch's.
    """
    slots = scanner_of(context.engine).slots
    async with open_run_folder(context.settings.home) as folder:
        # In a run folder, the git folder is cleared away even if this process is killed.
        store = CheckoutStore(context, None, folder=folder / "git")
        try:
            with writing_to_home():
                work = await store.create(source, Topic(branch=""))
            async with open_trial_repository(
                source, trunk, slots, work.git.git_dir / "objects"
            ) as scratch:
                yield TrialTrees(context, work.git, scratch)
        finally:
            await finish_even_if_cancelled(store.close())
