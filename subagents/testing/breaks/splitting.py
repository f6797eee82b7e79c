"""Splitting a group of branches that fails together, down to the smallest sets that do."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.testing.runs import TestTally
from subagents.testing.testers.jobs import Commits
from subagents.testing.testers.tester import Tallies

# In a row, before anyone is named. A test that fails one time in five gets there once in 500.
_FAILURES = 4
# Each break doubles the ways to leave the known ones out.
_MOST_GROUPS = 300


@dataclass
class Unsettled(GoferError):
    """The runs do not allow a verdict."""

    reason: str
    tally: TestTally
    is_default_red: bool = False
    is_capped: bool = False


class Splitter:
    """Branches are their tips. What it has found stays true when a cap stops it."""

    def __init__(self, tester: Tallies, trunk: str, beneath: Mapping[str, set[str]]) -> None:
        """`beneath` has, for each branch, the others that it is built on."""
        self._tester = tester
        self._trunk = trunk
        self._beneath = beneath
        self.breaks: dict[Commits, TestTally] = {}
        self.passed: list[set[str]] = []

    async def search_all(self, groups: Sequence[Sequence[str]]) -> None:
        self.breaks = {}
        self.passed = []
        for group in groups:
            await self.search(group)

    async def search(self, group: Sequence[str]) -> None:
        """`group` merges cleanly, and has each branch after those that it is built on."""
        waiting = deque([tuple(group)])
        seen = set[Commits]()
        while waiting:
            tips = waiting.popleft()
            if not tips or tips in seen:
                continue
            seen = seen | {tips}
            if len(seen) > _MOST_GROUPS:
                raise Unsettled("There are too many breaks to find them all.", TestTally())
            found = next((known for known in self.breaks if set(known) <= set(tips)), None)
            if not found and not any(set(tips) <= passed for passed in self.passed):
                found = await self._smallest(tips) if await self._fails(tips) else None
            # Another break need not hold all of this one, so each of its branches is left out once.
            for out in found or ():
                waiting.append(tuple(it for it in tips if out not in {it, *self._beneath[it]}))

    async def _smallest(self, tips: Commits) -> Commits:
        if await self._fails(()):
            tally = await self._tally((), _FAILURES)
            if tally.is_skipped:
                raise Unsettled("`setup` fails on the default branch.", tally)
            raise Unsettled("The default branch fails by itself.", tally, is_default_red=True)
        needed: Commits = ()
        # The branch with which the tests first fail is needed, and any others come before it.
        while not (needed and await self._fails(needed)):
            passing = 0
            failing = len(tips)
            while failing - passing > 1:
                middle = (passing + failing) // 2
                if await self._fails((*tips[:middle], *needed)):
                    failing = middle
                else:
                    passing = middle
            tips, needed = tips[: failing - 1], (tips[failing - 1], *needed)
        for tip in needed:
            if await self._fails((tip,)):
                needed = (tip,)
                break
        tally = await self._tally(needed, _FAILURES)
        # Against passes of another day, a change in the machine would look like a break.
        for without in [(tip,) for tip in needed] if needed[1:] else [()]:
            await self._tally(without, 1, is_deciding=True)
        self.breaks[needed] = tally
        return needed

    async def _fails(self, tips: Commits) -> bool:
        passes = (await self._tally(tips, 1)).passes
        if passes:
            self.passed.append(set(tips))
        return not passes

    async def _tally(self, tips: Commits, runs: int, *, is_deciding: bool = False) -> TestTally:
        what = count(len(tips), "branch", "branches") if tips else "the default branch"
        doing = f"{'testing' if runs == 1 else 'confirming'} {what}"
        commits = (self._trunk, *tips)
        anew = (is_deciding or runs > 1) and self._tester.runs > 0
        tally = (await self._tester.tally({commits: runs}, doing, anew=anew))[commits]
        if tally.passes and tally.worst:
            tries = tally.runs + tally.skips
            said = f"failed {tries - tally.passes} of {count(tries, 'run')} on the same files"
            raise Unsettled(f"The tests are flaky: they {said}, so nobody is named.", tally)
        # A merge whose `setup` fails is broken like any other.
        if tally.is_skipped and tally.worst and tally.worst.status != "not run":
            raise Unsettled("The tests exited with 125, which says that they cannot tell.", tally)
        return tally
