"""The test runs of one search: each tree's tally, and the caps on runs and time."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Protocol, TypeVar

from subagents.base.concurrency import together
from subagents.base.errors import Denied, GoferError, LimitError
from subagents.base.text import count
from subagents.core.events import SearchAdvanced
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.permissions import Action
from subagents.sandbox.bubblewrap import tests_at_once
from subagents.settings.schema import RepoSettings
from subagents.testing.runs import TestedTree, TestTally
from subagents.testing.testers.jobs import Commits, TestJob, TrialTrees, open_trees, run_here
from subagents.testing.testers.workers import workers_of

T = TypeVar("T")

# More at once would save few rounds, and use up the runs.
_WIDEST = 8
ABSENT = "files that no run has (secret or hidden ones, a submodule or Git LFS content)"


class Tallies(Protocol):
    """What a search needs of a tester."""

    # How many runs go side by side, and how many this search has made.
    width: int
    runs: int

    async def tally(
        self, wanted: Mapping[Commits, int], doing: str, *, anew: bool = False
    ) -> dict[Commits, TestTally]:
        """Once each has had that many runs, earlier searches' included. Raises LimitError at a cap.

        With `anew`, at least one of each is this search's own.
        """


class _Outdated(Exception):
    """A run has contradicted what earlier searches found."""


class Tester:
    def __init__(
        self, context: Context, source: Repository, commands: RepoSettings, trees: TrialTrees
    ) -> None:
        self.runs = 0
        self.width = 1
        self.trees = trees
        # The commits that are a stranger's, which an admin has allowed.
        self.forks: Collection[str] = ()
        self._context = context
        self._source = source
        self._commands = commands
        self._deadline = time.monotonic() + context.settings.test_search_timeout
        self._tested: dict[Commits, TestedTree] = {}
        # By tree: all that is known, and what this search saw for itself.
        self._tallies: dict[str, TestTally] = {}
        self._own: dict[str, TestTally] = defaultdict(TestTally)
        self._recalls = True

    async def settle(self, search: Callable[[], Awaitable[T]]) -> T:
        """If earlier results prove stale, the search starts over without any of them."""
        try:
            return await search()
        except _Outdated:
            self._tallies = dict(self._own)
            self._recalls = False
            return await search()

    async def tally(
        self, wanted: Mapping[Commits, int], doing: str, *, anew: bool = False
    ) -> dict[Commits, TestTally]:
        context = self._context
        settings = self._context.settings
        due: dict[str, list[Commits]] = {}
        for commits, times in wanted.items():
            tested = await self._tree(commits)
            if tested.tree not in self._tallies:
                self._tallies[tested.tree] = await tested.tally() if self._recalls else TestTally()
            known = self._tallies[tested.tree]
            own = self._own[tested.tree]
            lacking = max(times - known.runs - known.skips, anew and own == TestTally())
            due[tested.tree] = max([commits] * lacking, due.get(tested.tree, []), key=len)
        runs = [commits for each in due.values() for commits in each]
        if runs:
            if self.runs + len(runs) > settings.max_test_runs:
                most = count(settings.max_test_runs, "test run")
                raise LimitError(f"It needs more than {most} (GOFER_MAX_TEST_RUNS).")
            context.emit(SearchAdvanced(context.span, f"{self._source.name}: {doing}", self.runs))
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    await together(*map(self._run, runs))
            except TimeoutError:
                seconds = settings.test_search_timeout
                raise LimitError(f"Its {seconds:g} s are up (GOFER_TEST_SEARCH_TIMEOUT).") from None
        if any(self._tallies[tree].is_flaky and not self._own[tree].is_flaky for tree in due):
            raise _Outdated
        return {commits: self._tallies[self._tested[commits].tree] for commits in wanted}

    async def is_blind_to(self, commits: Commits, since: str) -> bool:
        """Then they may fail only because the runs lack some of their files."""
        return await (await self._tree(commits)).lacks_changes_since(since)

    async def _tree(self, commits: Commits) -> TestedTree:
        if commits not in self._tested:
            self._tested[commits] = await self.trees.tested(self._job(commits))
        return self._tested[commits]

    def _job(self, commits: Commits) -> TestJob:
        return TestJob(
            caller=self._context.caller,
            permissions=self._context.permissions,
            use_cache=self._context.use_cache,
            repository=self._source.key,
            commits=commits,
            commands=self._commands,
            is_from_fork=any(commit in self.forks for commit in commits),
        )

    async def _run(self, commits: Commits) -> None:
        context = self._context
        tested = self._tested[commits]
        result = await workers_of(context.engine).run(context, self._job(commits))
        result = result or await run_here(context, tested)
        for tallies in (self._tallies, self._own):
            tallies[tested.tree] = tallies[tested.tree].plus(result)
        self.runs += 1


async def require_testing(context: Context, tool: str) -> None:
    """Asking for a search is the consent to its runs, but a rule or the profile can forbid them."""
    for name in (tool, "run_tests"):
        decision = context.permissions.decide(Action(name))
        if decision.answer == "deny":
            raise Denied(f"Denied: {decision.reason}.")
    cause = await context.engine.sandbox.cause()
    if cause:
        raise GoferError(f"Gofer runs tests only in its sandbox. {cause}")


@asynccontextmanager
async def open_tester(
    context: Context, source: Repository, commands: RepoSettings, trunk: str
) -> AsyncIterator[Tester]:
    """Merges follow the `.gitattributes` of `trunk`."""
    await context.database.load()
    async with open_trees(context, source, trunk) as trees:
        tester = Tester(context, source, commands, trees)
        workers = workers_of(context.engine)
        machines = max(1, len(await workers.living()))
        tester.width = min(tests_at_once(context.settings) * machines, _WIDEST)
        yield tester
