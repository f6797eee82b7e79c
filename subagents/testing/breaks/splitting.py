"""Splitting a group of branches that fails together, down to the smallest sets that do."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.testing.search_runner import TallySource
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits

# Branches are named only after this many failures in a row. A test that fails at random one time
# in five gets there once in 500 tries.
_CONFIRMING_RUNS = 4
# Each break doubles the ways to leave the known breaks out, so the groups need a cap.
MOST_GROUPS = 300
TOO_MANY_BREAKS = "There are too many breaks to find them all."


@dataclass
class NoVerdict(GoferError):
    """The test runs do not allow a verdict on the branches."""

    reason: str
    tally: TestTally
    is_default_red: bool = False
    is_capped: bool = False
    is_flaky: bool = False


class Splitter:
    """A search for the smallest sets of branches that fail the tests when merged onto `trunk`.

    A branch is known by its tip commit. `built_on` has, for each branch, the others that it is
    built on. What is in `breaks` and `passed` stays true when a cap stops the search.
    """

    def __init__(
        self,
        runner: TallySource,
        trunk: str,
        built_on: Mapping[str, set[str]],
        breaks: dict[Commits, TestTally],
    ) -> None:
        """`breaks` has those that are known, and gets those that are found."""
        self._runner = runner
        self._trunk = trunk
        self._built_on = built_on
        self.breaks = breaks
        self.passed: list[set[str]] = []

    async def search(self, group: Sequence[str]) -> None:
        """Add every break within `group` to `breaks`.

        The group must merge cleanly, and have each branch after those that it is built on.
        """
        waiting = deque([tuple(group)])
        searched: set[Commits] = set()
        while waiting:
            tips = waiting.popleft()
            if not tips or tips in searched:
                continue
            searched.add(tips)
            if len(searched) > MOST_GROUPS:
                raise NoVerdict(TOO_MANY_BREAKS, TestTally())
            # Any further break lacks some branch of the break that is found here, so the group is
            # searched again without each of those branches in turn.
            for tip in await self._find_one_break(tips):
                waiting.append(self.without(tips, [tip]))

    def without(self, tips: Commits, left_out: Collection[str]) -> Commits:
        """Return `tips` without some branches, and without the branches that are built on those."""
        return tuple(tip for tip in tips if {tip, *self._built_on[tip]}.isdisjoint(left_out))

    def known_break_in(self, tips: Commits) -> Commits:
        return next((known for known in self.breaks if set(known) <= set(tips)), ())

    async def _find_one_break(self, tips: Commits) -> Commits:
        """Return the branches of a break among `tips`, known or new, or () if `tips` pass."""
        known = self.known_break_in(tips)
        if known:
            return known
        has_passed = any(set(tips) <= passed for passed in self.passed)
        if has_passed or not await self._fails(tips):
            return ()
        await self._require_trunk_passes()
        smallest = await self._smallest_failing(tips)
        self.breaks[smallest] = await self._confirm(smallest)
        return smallest

    async def _require_trunk_passes(self) -> None:
        """Raise NoVerdict if the default branch fails with nothing merged onto it."""
        if not await self._fails(()):
            return
        tally = await self.tally((), _CONFIRMING_RUNS)
        if tally.is_skipped:
            raise NoVerdict("`setup` fails on the default branch.", tally)
        raise NoVerdict("The default branch fails by itself.", tally, is_default_red=True)

    async def _smallest_failing(self, tips: Commits) -> Commits:
        """Return a smallest set of the branches that fails, given that they fail all together."""
        needed: Commits = ()
        # Merged in order, the branch that makes the tests fail is part of the break. The rest of
        # the break is among the branches before that one.
        while not (needed and await self._fails(needed)):
            index = await self._first_failing_index(tips, needed)
            needed = (tips[index], *needed)
            tips = tips[:index]
        for tip in needed:
            if await self._fails((tip,)):
                return (tip,)
        return needed

    async def _first_failing_index(self, tips: Commits, needed: Commits) -> int:
        """Return the index of the first branch that fails with its forerunners and `needed`."""
        passing_length = 0
        failing_length = len(tips)
        while failing_length - passing_length > 1:
            middle = (passing_length + failing_length) // 2
            if await self._fails((*tips[:middle], *needed)):
                failing_length = middle
            else:
                passing_length = middle
        return failing_length - 1

    async def _confirm(self, tips: Commits) -> TestTally:
        """Run a suspected break several times, and return its tally."""
        tally = await self.tally(tips, _CONFIRMING_RUNS)
        # What should pass is run too: each branch alone, or the trunk if there is only one. With
        # passes from another day, a change in the machine would look like a break.
        if len(tips) == 1:
            await self.tally((), 1, is_deciding=True)
        else:
            for tip in tips:
                await self.tally((tip,), 1, is_deciding=True)
        return tally

    async def _fails(self, tips: Commits) -> bool:
        """Return whether the merged branches fail, and remember them if they pass."""
        tally = await self.tally(tips, 1)
        if tally.passes:
            self.passed.append(set(tips))
        return not tally.passes

    async def tally(self, tips: Commits, runs: int, *, is_deciding: bool = False) -> TestTally:
        """Test the branches, merged onto the trunk, `runs` times, and return the tally.

        `is_deciding` says that the verdict rests on even a single run. Raises NoVerdict if the
        tests are flaky, say that they cannot tell, or are stopped by Gofer's confinement.
        """
        verb = "testing" if runs == 1 else "confirming"
        subject = count(len(tips), "branch", "branches") if tips else "the default branch"
        commits = (self._trunk, *tips)
        # A deciding result needs a fresh run, unless every result so far is from an earlier search.
        decides_verdict = is_deciding or runs > 1
        has_fresh_results = self._runner.runs > 0
        needs_own_run = decides_verdict and has_fresh_results
        tallies = await self._runner.tally(
            {commits: runs}, f"{verb} {subject}", needs_own_run=needs_own_run
        )
        tally = tallies[commits]
        if tally.confined:
            reason = "Gofer's sandbox kept the tests from running, so nobody is named."
            raise NoVerdict(reason, TestTally().plus(tally.confined))
        has_mixed_results = tally.passes and tally.worst
        if has_mixed_results:
            reason = (
                f"The tests are flaky: they failed {tally.attempts - tally.passes} of "
                f"{count(tally.attempts, 'run')} on the same files, so nobody is named."
            )
            raise NoVerdict(reason, tally, is_flaky=True)
        # Of the other two kinds of skip, only exit code 125 ends the search. A failed `setup`,
        # whose status is "not run", counts as a break.
        if tally.is_skipped and tally.worst and tally.worst.status != "not run":
            raise NoVerdict(
                (
                    "The test command exited with code 125, which means that the code cannot be "
                    "tested, so no branch is blamed."
                ),
                tally,
            )
        return tally
