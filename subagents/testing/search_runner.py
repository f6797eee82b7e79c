"""The test runs of one search: each tree's tally, and the caps on runs and time."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Protocol, TypeVar

from subagents.base.concurrency import together
from subagents.base.errors import LimitError
from subagents.base.text import count
from subagents.core.events import SearchAdvanced
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.sandbox.sandbox import tests_at_once
from subagents.settings.schema import RepoSettings
from subagents.testing.run_requests import TestRunRequest, run_in_this_process
from subagents.testing.runs import TestedTree
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits, TrialTrees, open_trial_trees
from subagents.testing.workers import workers_of

T = TypeVar("T")

# More runs at once would save few rounds, and would use up the search's runs.
_MOST_RUNS_AT_ONCE = 8
_SECONDS_PER_MINUTE = 60
_SECONDS_PER_HOUR = 3600
FILES_THAT_RUNS_LACK = (
    "files that the run lacked (secret or hidden ones, or a submodule or Git LFS content "
    "that Gofer could not fetch)"
)


class TallySource(Protocol):
    """What a search needs in order to learn how the tests end on commits."""

    runs_at_once: int
    # The number of runs that this search has made itself.
    runs: int

    async def tally(
        self, wanted: Mapping[Commits, int], activity: str, *, needs_own_run: bool = False
    ) -> dict[Commits, TestTally]:
        """Test each list of merged commits as often as `wanted` says, and return the tallies.

        The runs of earlier searches count too, but with `needs_own_run` at least one of each is
        this search's own. `activity` is shown as the progress. Raises LimitError at a cap.
        """


class _StaleResults(Exception):
    """A run has contradicted what earlier searches found."""


class SearchRunner:
    """Runs the tests for one search, here or on workers, reusing the results of earlier ones."""

    def __init__(
        self,
        context: Context,
        source: Repository,
        commands: RepoSettings,
        trees: TrialTrees,
        *,
        runs_at_once: int,
        fork_commits: Collection[str],
    ) -> None:
        self.runs = 0
        self.runs_at_once = runs_at_once
        self.trees = trees
        self._fork_commits = fork_commits
        self._context = context
        self._source = source
        self._commands = commands
        self._deadline = time.monotonic() + context.settings.test_search_timeout
        self._tested: dict[Commits, TestedTree] = {}
        # All that is known of each tree, from this search and from earlier ones.
        self._tallies: dict[str, TestTally] = {}
        # What this search has seen of each tree for itself.
        self._own_tallies: dict[str, TestTally] = defaultdict(TestTally)
        self._trusts_earlier_searches = True

    async def run_search(self, search: Callable[[], Awaitable[T]]) -> T:
        """Run `search`. If earlier results prove stale, run it again without any of them."""
        try:
            return await search()
        except _StaleResults:
            self._tallies = dict(self._own_tallies)
            self._trusts_earlier_searches = False
            return await search()

    async def tally(
        self, wanted: Mapping[Commits, int], activity: str, *, needs_own_run: bool = False
    ) -> dict[Commits, TestTally]:
        """Test each list of merged commits as often as `wanted` says, and return the tallies.

        The runs of earlier searches count too, but with `needs_own_run` at least one of each is
        this search's own. Raises LimitError at a cap. Call this only within `run_search`.
        """
        # Different commits can have one tree, which is then run only as often as any needs it.
        runs_by_tree: dict[str, list[Commits]] = {}
        for commits, times in wanted.items():
            tested = await self._tree_of(commits)
            missing = await self._missing_runs(tested, times, needs_own_run=needs_own_run)
            planned = runs_by_tree.get(tested.tree, [])
            if missing >= len(planned):
                planned = [commits] * missing
            runs_by_tree[tested.tree] = planned
        runs = [commits for planned in runs_by_tree.values() for commits in planned]
        if runs:
            await self._run_all(runs, activity)
        for tree in runs_by_tree:
            contradicts_earlier_runs = (
                self._tallies[tree].is_flaky and not self._own_tallies[tree].is_flaky
            )
            if contradicts_earlier_runs:
                raise _StaleResults
        return {commits: self._tallies[self._tested[commits].tree] for commits in wanted}

    async def runs_lack_changes(self, commits: Commits, since: str) -> bool:
        """Return whether the merged commits change a file that runs lack, and may fail for that."""
        tested = await self._tree_of(commits)
        return await tested.lacks_changes_since(since)

    async def _missing_runs(self, tested: TestedTree, times: int, *, needs_own_run: bool) -> int:
        """Return how many more runs a tree needs in order to have had `times` of them.

        With `needs_own_run`, that is at least one until this search has run the tree itself.
        """
        tree = tested.tree
        if tree not in self._tallies:
            is_trusted = self._trusts_earlier_searches
            self._tallies[tree] = await tested.tally() if is_trusted else TestTally()
        required_own_runs = 1 if needs_own_run and self._own_tallies[tree].attempts == 0 else 0
        return max(times - self._tallies[tree].attempts, required_own_runs)

    async def _run_all(self, runs: list[Commits], activity: str) -> None:
        """Make the runs side by side, or raise LimitError at the search's cap on runs or time."""
        context = self._context
        settings = context.settings
        if self.runs + len(runs) > settings.max_test_runs:
            most = count(settings.max_test_runs, "test run")
            raise LimitError(
                f"The search needs more than {most}, which is its limit. "
                "Raise GOFER_MAX_TEST_RUNS to let it make more."
            )
        context.emit(SearchAdvanced(context.span, f"{self._source.name}: {activity}", self.runs))
        try:
            async with asyncio.timeout(self._deadline - time.monotonic()):
                await together(*map(self._run_once, runs))
        except TimeoutError:
            limit = _duration_in_words(settings.test_search_timeout)
            raise LimitError(
                f"The search reached its time limit of {limit}. "
                "Raise GOFER_TEST_SEARCH_TIMEOUT to let it run longer."
            ) from None

    async def _run_once(self, commits: Commits) -> None:
        """Run the tests on a worker, or here if none takes them, and count the result."""
        context = self._context
        tested = self._tested[commits]
        result = await workers_of(context.engine).run(context, self._request_for(commits))
        if result is None:
            result = await run_in_this_process(context, tested)
        for tallies in (self._tallies, self._own_tallies):
            tallies[tested.tree] = tallies[tested.tree].plus(result)
        self.runs += 1

    async def _tree_of(self, commits: Commits) -> TestedTree:
        """Return the tree of the merged commits, which is made only once."""
        if commits not in self._tested:
            self._tested[commits] = await self.trees.tree_to_test(
                commits, self._commands, is_from_fork=self._is_from_fork(commits)
            )
        return self._tested[commits]

    def _request_for(self, commits: Commits) -> TestRunRequest:
        return TestRunRequest(
            caller=self._context.caller,
            permissions=self._context.permissions,
            use_cache=self._context.use_cache,
            repository=self._source.key,
            commits=commits,
            commands=self._commands,
            is_from_fork=self._is_from_fork(commits),
        )

    def _is_from_fork(self, commits: Commits) -> bool:
        return any(commit in self._fork_commits for commit in commits)


def _duration_in_words(seconds: float) -> str:
    """Return a duration in the largest unit that divides it: "2 hours", "90 minutes", "0.5 s"."""
    if seconds % _SECONDS_PER_HOUR == 0:
        return count(int(seconds // _SECONDS_PER_HOUR), "hour")
    if seconds % _SECONDS_PER_MINUTE == 0:
        return count(int(seconds // _SECONDS_PER_MINUTE), "minute")
    return f"{seconds:g} s"


@asynccontextmanager
async def open_search_runner(
    context: Context,
    source: Repository,
    commands: RepoSettings,
    trunk: str,
    *,
    fork_commits: Collection[str],
) -> AsyncIterator[SearchRunner]:
    """Yield the runner for one search of `source`.

    Merges follow the `.gitattributes` of the commit `trunk`. `fork_commits` are the commits of
    strangers, which an admin has allowed to run.
    """
    await context.database.load()
    async with open_trial_trees(context, source, trunk) as trees:
        machines = max(1, len(await workers_of(context.engine).living()))
        runs_at_once = min(tests_at_once(context.settings) * machines, _MOST_RUNS_AT_ONCE)
        yield SearchRunner(
            context, source, commands, trees, runs_at_once=runs_at_once, fork_commits=fork_commits
        )
