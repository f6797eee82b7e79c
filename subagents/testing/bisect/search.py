"""Finding the first commit that fails, and making sure that it was not chance."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from subagents.base.errors import LimitError
from subagents.base.text import count
from subagents.testing.bisect.suspects import Suspects
from subagents.testing.runs import TestTally
from subagents.testing.testers.tester import Tallies

BisectVerdict = Literal["culprit", "flaky", "not_reproduced", "inconclusive"]
# The commits of the first that the others lack, as `Suspects` takes them.
ReadRange = Callable[[str, Sequence[str]], Awaitable[Mapping[str, Sequence[str]]]]

# Before an end that surprises is believed.
_END_RUNS = 4
# A test that fails at random one time in five gets this far once in 10,000 searches or less:
# ten failures that all fit, four of them the culprit's own, or else six of its own.
_FAILURES = 10
_LEAST_OWN = 4
_MOST_OWN = 6
_PARENT_RUNS = 2


@dataclass
class Conclusion(Exception):
    verdict: BisectVerdict
    reason: str
    # The commit that it is about, and what its runs said.
    commit: str | None = None
    tally: TestTally | None = None


class Bisection:
    def __init__(self, tester: Tallies, read_range: ReadRange) -> None:
        self._tester = tester
        self._read_range = read_range
        self.suspects: Suspects | None = None
        self.good: str | None = None
        self._failures = 1

    async def run(self, bad: str, good: str | None, earlier: Sequence[str]) -> Conclusion:
        """With no `good`, one is looked for among `earlier`, the first parents of `bad`."""
        self.suspects = None
        self.good = None
        self._failures = 1
        try:
            if good:
                self.suspects = Suspects(await self._read_range(bad, [good]))
                await self._check_ends(bad, good)
            else:
                bad, good = await self._walk_back(bad, earlier)
                self.suspects = Suspects(await self._read_range(bad, [good]))
            self.good = good
            return await self._narrow(self.suspects)
        except Conclusion as conclusion:
            return conclusion
        except LimitError as error:
            return Conclusion("inconclusive", f"{error} Asking again goes on from here.")

    async def _tally(self, wanted: Mapping[str, int], doing: str) -> dict[str, TestTally]:
        """Whatever is run more than once decides the verdict, so it is never only recalled."""
        found = await self._tester.tally(
            {(it,): runs for it, runs in wanted.items()}, doing, anew=max(wanted.values()) > 1
        )
        for tally in found.values():
            if tally.is_flaky:
                said = f"failed {tally.failures} of {count(tally.runs, 'run')} on one commit"
                raise Conclusion("flaky", f"The tests {said}, so nobody is named.", None, tally)
        return {commit: tally for (commit,), tally in found.items()}

    async def _check_ends(self, bad: str, good: str) -> None:
        ends = await self._tally({bad: 1, good: 1}, "checking both ends")
        await self._require_failing(bad, ends[bad])
        if ends[good].failures:
            raise await self._fails_too(good, "which was taken to be good")

    async def _require_failing(self, bad: str, tally: TestTally) -> None:
        if tally.is_skipped:
            raise Conclusion("inconclusive", f"{bad[:7]} itself cannot be tested.", None, tally)
        if tally.passes:
            tally = (await self._tally({bad: _END_RUNS}, f"{bad[:7]} passes; trying again"))[bad]
            reason = f"The tests passed on {bad[:7]}, in all {tally.runs} runs."
            raise Conclusion("not_reproduced", reason, None, tally)

    async def _fails_too(self, commit: str, role: str) -> Conclusion:
        """For one that should have passed. It may yet turn out to be flaky."""
        tallies = await self._tally({commit: _END_RUNS}, f"{commit[:7]} fails; trying again")
        reason = f"The tests also fail on {commit[:7]}, {role}."
        reason += " The cause is older, or they need something that the sandbox lacks."
        return Conclusion("inconclusive", reason, None, tallies[commit])

    async def _walk_back(self, bad: str, earlier: Sequence[str]) -> tuple[str, str]:
        """The oldest that fails before one that passes, in doubling steps."""
        steps = [2**power - 1 for power in range(len(earlier).bit_length())]
        waiting = list(dict.fromkeys([bad, *(earlier[step] for step in steps), *earlier[-1:]]))
        oldest = bad
        width = self._tester.width
        for start in range(0, len(waiting), width):
            batch = dict.fromkeys(waiting[start : start + width], 1)
            for commit, tally in (await self._tally(batch, "looking for a good commit")).items():
                if commit == bad:
                    await self._require_failing(bad, tally)
                elif tally.passes:
                    return oldest, commit
                elif tally.failures:
                    oldest = commit
                    self._failures = self._failures + 1
        raise await self._fails_too(oldest, "the oldest commit that could be tested")

    async def _narrow(self, suspects: Suspects) -> Conclusion:
        while batch := suspects.to_try(self._tester.width):
            doing = f"{count(len(suspects.left), 'commit')} left"
            self._failures += suspects.learn(await self._tally(dict.fromkeys(batch, 1), doing))
        bad = suspects.bad
        parents = suspects.parents[suspects.bad]
        if len(suspects.left) > 1:
            return Conclusion("inconclusive", "All the others that are left had to be skipped.")
        own = min(max(_FAILURES - self._failures + 1, _LEAST_OWN), _MOST_OWN)
        wanted = {bad: own, **dict.fromkeys(parents, _PARENT_RUNS)}
        tallies = await self._tally(wanted, f"confirming {bad[:7]} and its parent")
        for parent in parents:
            if tallies[parent].failures:
                return await self._fails_too(parent, f"a parent of {bad[:7]}")
            if tallies[parent].passes < _PARENT_RUNS:
                reason = f"{bad[:7]} fails, but its parent {parent[:7]} cannot be tested."
                return Conclusion("inconclusive", reason, None, tallies[parent])
        if not parents or tallies[bad].failures < own:
            reason = f"{bad[:7]} fails, but that could not be confirmed against a parent."
            return Conclusion("inconclusive", reason, None, tallies[bad])
        them = "its parents pass" if parents[1:] else "its parent passes"
        reason = f"It failed all {tallies[bad].runs} runs, and {them}."
        return Conclusion("culprit", reason, bad, tallies[bad])
