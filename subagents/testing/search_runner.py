"""The test runs of one search: each tree's tally, for all of its tests or for some."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol, TypeVar

from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.sandbox.sandbox import tests_at_once
from subagents.settings.schema import RepoSettings
from subagents.testing.choosing import containers_of
from subagents.testing.run_requests import TestRunRequest, run_in_this_process
from subagents.testing.runs import TestedTree
from subagents.testing.search_limits import SearchLimits
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits, TrialTrees, open_trial_trees
from subagents.testing.workers import workers_of

T = TypeVar("T")

# More runs at once would save few rounds, and would use up the search's runs.
_MOST_RUNS_AT_ONCE = 8
FILES_THAT_RUNS_LACK = (
    "files that the run lacked (secret or hidden ones, or a submodule or Git LFS content "
    "that Gofer could not fetch)"
)


class TallySource(Protocol):
    """What a search needs in order to learn how the tests end on commits."""

    @property
    def runs_at_once(self) -> int: ...

    @property
    def runs(self) -> int:
        """The number of runs that this search has made itself."""

    async def tally(
        self, wanted: Mapping[Commits, int], activity: str, *, needs_own_run: bool = False
    ) -> dict[Commits, TestTally]:
        """Test each list of merged commits as often as `wanted` says, and return the tallies.

        The runs of earlier searches count too, but with `needs_own_run` at least one of each is
        this search's own. `activity` is shown as the progress. Raises LimitError at a cap.
        """


@dataclass(frozen=True, kw_only=True)
class Focus:
    """The tests that a search asks about. By default, that is all of them."""

    # Only the failures of these count, if any are named, and never those of the `ignored` ones.
    tests: tuple[str, ...] = ()
    ignored: frozenset[str] = frozenset()
    # Whether only `tests` run, in place of the whole command.
    is_alone: bool = False
    # A commit whose test files take the place of each tree's own.
    tests_from: str | None = None

    @property
    def chosen(self) -> tuple[str, ...]:
        return self.tests if self.is_alone else ()

    def judge(self, tally: TestTally) -> TestTally:
        """Return a tally in which only the tests in focus can fail, or their files."""
        if self.tests:
            counted = {name for test in self.tests for name in containers_of(test)}
            return tally.judged_by(counted.__contains__)
        if self.ignored:
            return tally.judged_by(lambda test: test not in self.ignored)
        return tally


EVERY_TEST = Focus()
# The id of a tree, and the tests that are chosen to run on it.
_Subject = tuple[str, tuple[str, ...]]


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
        self.runs_at_once = runs_at_once
        self.trees = trees
        self._fork_commits = fork_commits
        self._context = context
        self._source = source
        self._commands = commands
        self._limits = SearchLimits(context, source.name)
        self._tested: dict[tuple[Commits, tuple[str, ...], str | None], TestedTree] = {}
        # All that is known of each tree and choice of tests, from this search and earlier ones.
        self._tallies: dict[_Subject, TestTally] = {}
        # What this search has seen for itself.
        self._own_tallies: dict[_Subject, TestTally] = defaultdict(TestTally)
        self._trusts_earlier_searches = True

    @property
    def runs(self) -> int:
        return self._limits.runs

    def focused_on(self, focus: Focus) -> TallySource:
        return _FocusedRunner(self, focus)

    async def run_search(self, search: Callable[[], Awaitable[T]]) -> T:
        """Run `search`. If earlier results prove stale, run it again without any of them."""
        try:
            return await search()
        except _StaleResults:
            self._tallies = dict(self._own_tallies)
            self._trusts_earlier_searches = False
            return await search()

    async def tally(
        self,
        wanted: Mapping[Commits, int],
        activity: str,
        *,
        needs_own_run: bool = False,
        focus: Focus = EVERY_TEST,
    ) -> dict[Commits, TestTally]:
        """Test each list of merged commits as often as `wanted` says, and return the tallies.

        The runs of earlier searches count too, but with `needs_own_run` at least one of each is
        this search's own. Raises LimitError at a cap. Call this only within `run_search`.
        """
        subjects = {}
        # Different commits can have one tree, which is then run only as often as any needs it.
        planned: dict[_Subject, list[Commits]] = defaultdict(list)
        for commits, times in wanted.items():
            tested = await self._tree_of(commits, focus)
            subject = subjects[commits] = _subject_of(tested)
            missing = await self._missing_runs(tested, times, needs_own_run=needs_own_run)
            if missing >= len(planned[subject]):
                planned[subject] = [commits] * missing
        runs = [partial(self._run_once, commits, focus) for commits in chain(*planned.values())]
        if runs:
            await self._limits.run_all(runs, activity)
        tallies = {commits: focus.judge(self._tallies[subjects[commits]]) for commits in wanted}
        for commits, tally in tallies.items():
            if tally.is_flaky and not focus.judge(self._own_tallies[subjects[commits]]).is_flaky:
                raise _StaleResults
        return tallies

    async def tally_once(self, commits: Commits, focus: Focus, activity: str) -> TestTally:
        """Return the tally of the merged commits, which are tested unless they have been."""
        tallies = await self.tally({commits: 1}, activity, focus=focus)
        return tallies[commits]

    async def runs_lack_changes(self, commits: Commits, since: str) -> bool:
        """Return whether the merged commits change a file that runs lack, and may fail for that."""
        tested = await self._tree_of(commits, EVERY_TEST)
        return await tested.lacks_changes_since(since)

    async def _missing_runs(self, tested: TestedTree, times: int, *, needs_own_run: bool) -> int:
        """Return how many more runs a tree needs in order to have had `times` of them.

        With `needs_own_run`, that is at least one until this search has run the tree itself.
        """
        subject = _subject_of(tested)
        if subject not in self._tallies:
            is_trusted = self._trusts_earlier_searches
            self._tallies[subject] = await tested.tally() if is_trusted else TestTally()
        required_own_runs = 1 if needs_own_run and self._own_tallies[subject].attempts == 0 else 0
        return max(times - self._tallies[subject].attempts, required_own_runs)

    async def _run_once(self, commits: Commits, focus: Focus) -> None:
        """Run the tests on a worker, or here if none takes them, and count the result."""
        context = self._context
        tested = await self._tree_of(commits, focus)
        result = await workers_of(context.engine).run(context, self._request_for(commits, focus))
        if result is None:
            result = await run_in_this_process(context, tested)
        subject = _subject_of(tested)
        for tallies in (self._tallies, self._own_tallies):
            tallies[subject] = tallies[subject].plus(result)

    async def _tree_of(self, commits: Commits, focus: Focus) -> TestedTree:
        """Return the tree of the merged commits, which is made only once for each focus."""
        key = (commits, focus.chosen, focus.tests_from)
        if key not in self._tested:
            self._tested[key] = await self.trees.tree_to_test(
                commits,
                self._commands,
                is_from_fork=self._is_from_fork(commits, focus),
                tests=focus.chosen,
                tests_from=focus.tests_from,
            )
        return self._tested[key]

    def _request_for(self, commits: Commits, focus: Focus) -> TestRunRequest:
        return TestRunRequest(
            caller=self._context.caller,
            permissions=self._context.permissions,
            use_cache=self._context.use_cache,
            repository=self._source.key,
            commits=commits,
            commands=self._commands,
            is_from_fork=self._is_from_fork(commits, focus),
            tests=focus.chosen,
            tests_from=focus.tests_from,
        )

    def _is_from_fork(self, commits: Commits, focus: Focus) -> bool:
        return any(commit in self._fork_commits for commit in (*commits, focus.tests_from))


@dataclass(frozen=True)
class _FocusedRunner:
    """A source of tallies for a search that need not know which tests it asks about."""

    runner: SearchRunner
    focus: Focus

    @property
    def runs(self) -> int:
        return self.runner.runs

    @property
    def runs_at_once(self) -> int:
        return self.runner.runs_at_once

    async def tally(
        self, wanted: Mapping[Commits, int], activity: str, *, needs_own_run: bool = False
    ) -> dict[Commits, TestTally]:
        return await self.runner.tally(
            wanted, activity, needs_own_run=needs_own_run, focus=self.focus
        )


def _subject_of(tested: TestedTree) -> _Subject:
    return tested.tree, tested.selection.tests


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
