"""Searching groups of branches by the tests that newly fail, and for the tests that did not run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from subagents.testing.breaks.splitting import MOST_GROUPS, TOO_MANY_BREAKS, NoVerdict, Splitter
from subagents.testing.choosing import few_of, tests_gone, without_parameters
from subagents.testing.comparison import failing_on_base
from subagents.testing.search_runner import EVERY_TEST, Focus, SearchRunner
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits

# This many branches that each take tests away are left out of a group, one after another.
_MOST_REMOVERS = 5


@dataclass(frozen=True, kw_only=True)
class TestChanges:
    """The branches, by their tips, that may keep another branch's failing test from running."""

    # These change a script, a manifest or a runner's settings.
    of_set_up: Collection[str]
    # These edit or delete a test file.
    of_tests: Collection[str]


class GroupSearch:
    """The search of several groups. What it has found stays true when a cap stops it."""

    def __init__(
        self,
        runner: SearchRunner,
        trunk: str,
        built_on: Mapping[str, set[str]],
        changes: TestChanges,
        passing_on_trunk: Sequence[str] = (),
    ) -> None:
        """`passing_on_trunk` spares a run, where the caller already knows those tests."""
        self._passing_on_trunk = passing_on_trunk
        self._runner = runner
        self._trunk = trunk
        self._built_on = built_on
        self._changes = changes
        self._searched: set[Commits] = set()
        self.breaks: dict[Commits, TestTally] = {}
        # The sets of branches with which the whole command has had no new failure.
        self.passed: list[set[str]] = []
        # The tests that fail on the default branch by itself.
        self.old_failures: set[str] = set()
        # The default branch's tests that a group kept from running, and that could not be tried.
        self.tests_not_run: set[str] = set()

    async def search_all(self, groups: Sequence[Sequence[str]]) -> None:
        """Forget what was found before, and search each group in turn."""
        self._searched = set()
        self.breaks = {}
        self.passed = []
        self.old_failures = set()
        self.tests_not_run = set()
        at_once = self._runner.runs_at_once
        for start in range(0, len(groups), at_once):
            batch = [tuple(group) for group in groups[start : start + at_once]]
            await self._test_side_by_side(batch)
            for tips in batch:
                await self._search(tips)

    async def _test_side_by_side(self, groups: Sequence[Commits]) -> None:
        """Make the first run of several groups at once, so that their searches find it done."""
        splitter = self._splitter(EVERY_TEST)
        needed = [tips for tips in groups if tips and not splitter.known_break_in(tips)]
        if len(needed) > 1:
            wanted = {(self._trunk, *tips): 1 for tips in needed}
            await self._runner.tally(wanted, f"testing {len(needed)} groups of branches")

    async def _search(self, tips: Commits) -> None:
        """Add every break within a group to `breaks`."""
        if not tips or tips in self._searched:
            return
        self._searched.add(tips)
        if len(self._searched) > MOST_GROUPS:
            raise NoVerdict(TOO_MANY_BREAKS, TestTally())
        whole = self._splitter(EVERY_TEST)
        if whole.known_break_in(tips):
            await self._search_around_break(tips)
            return
        tally = await whole.tally(tips, 1)
        await self._search_failures(tips, tally)
        await self._search_tests_that_did_not_run(tips, tally)

    async def _search_around_break(self, tips: Commits) -> None:
        """Search a group that holds a break again, without each branch of that break in turn."""
        splitter = self._splitter(EVERY_TEST)
        for tip in splitter.known_break_in(tips):
            await self._search(splitter.without(tips, [tip]))

    async def _search_failures(self, tips: Commits, tally: TestTally) -> None:
        """Split a group by its new failures alone if they then fail too, or else by all tests."""
        failures = tally.named_failures if tally.has_report else ()
        old = None
        if failures:
            here = partial(self._tally_of, tips)
            old = await failing_on_base(failures, here=here, on_base=partial(self._tally_of, ()))
        self.old_failures.update(old or ())
        new = [failure.id for failure in failures if failure.id not in (old or ())]
        chosen = few_of(new)
        if chosen and await self._split_by(tips, chosen):
            # What was not tried, or did not get to run, may be the failure of another break.
            if len(chosen) < len(new) or not tally.knows_each_test:
                await self._search_around_break(tips)
            return
        splitter = self._splitter(Focus(ignored=frozenset(self.old_failures.difference(new))))
        try:
            await splitter.search(tips)
        finally:
            self.passed += splitter.passed

    async def _split_by(self, tips: Commits, tests: tuple[str, ...]) -> bool:
        """Add the breaks that some tests show when run alone, and return whether that sufficed.

        It does not if they then pass, or if they fail only for the lack of another test.
        """
        merged = await self._tally_of(tips, tests)
        if not (merged.has_report and merged.failures and (await self._tally_of((), tests)).passes):
            return False
        splitter = Splitter(
            self._runner.focused_on(_alone(tests)), self._trunk, self._built_on, dict(self.breaks)
        )
        await splitter.search(tips)
        for broken, tally in splitter.breaks.items():
            if broken not in self.breaks:
                whole = await self._tally_of(broken, ())
                if tally.failed_tests and tally.failed_tests.issubset(whole.passed_tests):
                    return False
                self.breaks[broken] = tally
        return True

    async def _search_tests_that_did_not_run(self, tips: Commits, tally: TestTally) -> None:
        """Look for the breaks that a branch hides, by narrowing the command or removing tests."""
        splitter = self._splitter(EVERY_TEST)
        set_up_changers = [tip for tip in tips if tip in self._changes.of_set_up]
        may_lack_tests = set_up_changers or any(tip in self._changes.of_tests for tip in tips)
        if may_lack_tests and tally.knows_each_test and len(tips) > 1:
            passing = self._passing_on_trunk or (await self._tally_of((), ())).passed_tests
            missing = tests_gone(passing, tally.ran_tests, without_parameters)
            await self._search_missing(tips, missing)
        # The default branch's tests are not all: a branch may add one that another leaves out.
        rest = splitter.without(tips, set_up_changers)
        if set_up_changers and len(rest) > 1:
            await self._search(rest)

    async def _search_missing(self, tips: Commits, missing: Sequence[str]) -> None:
        """Run the trunk's tests that a group lacks, leaving out each branch that removes some."""
        if not missing:
            return
        tests = few_of(missing)
        is_sample = len(tests) < len(missing)
        for _ in range(_MOST_REMOVERS):
            tally = await self._tally_of(tips, tests)
            if not tally.has_report:
                break
            await self._split_by(tips, tests)
            if not tally.absent_tests:
                if not is_sample:
                    return
                break
            tests = tally.absent_tests
            remover = await self._first_to_remove(tips, tests)
            tips = self._splitter(EVERY_TEST).without(tips, [remover])
            if is_sample:
                await self._search(tips)
                return
            if len(tips) < 2:
                return
        self.tests_not_run.update(missing if is_sample else tests)

    async def _first_to_remove(self, tips: Commits, tests: tuple[str, ...]) -> str:
        """Return the first branch with which, merged in order, one of `tests` is absent."""
        present = 0
        absent = len(tips)
        while absent - present > 1:
            middle = (present + absent) // 2
            if (await self._tally_of(tips[:middle], tests)).absent_tests:
                absent = middle
            else:
                present = middle
        return tips[absent - 1]

    async def _tally_of(self, tips: Commits, tests: tuple[str, ...]) -> TestTally:
        """Return how some tests, or with none all, end with the branches merged onto the trunk."""
        return await self._splitter(_alone(tests)).tally(tips, 1)

    def _splitter(self, focus: Focus) -> Splitter:
        return Splitter(self._runner.focused_on(focus), self._trunk, self._built_on, self.breaks)


def _alone(tests: tuple[str, ...]) -> Focus:
    return Focus(tests=tests, is_alone=True)
