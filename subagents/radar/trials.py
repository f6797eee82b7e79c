"""Trial merges of a line with the default branch, and of two lines with each other."""

from collections.abc import Sequence
from dataclasses import dataclass

from subagents.errors import GitError
from subagents.radar.footprints import Footprint
from subagents.radar.scratch import Merge, Pair, Scratch
from subagents.radar.verdicts import Verdict, Verdicts

# The default branch's changes since a fork can be large, so only a few are held at once.
_FORKS_AT_ONCE = 32


@dataclass(frozen=True)
class Side:
    tip: str
    # Where it left the default branch, or else the line that it is compared with.
    base: str
    footprint: Footprint
    # The other lines' bases that it lacks.
    lags: frozenset[str] = frozenset()


class Trials:
    def __init__(self, scratch: Scratch, verdicts: Verdicts) -> None:
        self._scratch, self._verdicts = scratch, verdicts
        # Why a tip could not be merged with something.
        self.failures: dict[str, str] = {}

    async def against_default(self, sides: Sequence[Side], trunk: str) -> dict[str, Verdict]:
        """A verdict by tip. It is empty where the two do not meet."""
        pending = [side for side in sides if not self._verdicts.get(side.tip, trunk)]
        pending.sort(key=lambda side: side.base)
        for start in range(0, len(pending), _FORKS_AT_ONCE):
            await self._land(pending[start : start + _FORKS_AT_ONCE], trunk)
        return {side.tip: found for side in sides if (found := self._verdicts.get(side.tip, trunk))}

    async def between(self, pairs: Sequence[tuple[Side, Side]]) -> list[Verdict | None]:
        """A verdict for each pair, or None where git could not try."""
        pending = [pair for pair in pairs if not self._verdicts.get(*_commits(*pair))]
        starts = await self._caught_up(pending)
        merges = await self._merge(starts)
        for (one, other), start in zip(pending, starts, strict=True):
            if merge := merges.get(start):
                verdict = _verdict(one.footprint, other.footprint, merge)
                self._verdicts.put(verdict, *_commits(one, other))
            else:
                reason = self.failures[start[0]]
                self.failures |= {one.tip: reason, other.tip: reason}
        return [self._verdicts.get(*_commits(*pair)) for pair in pairs]

    async def _land(self, sides: Sequence[Side], trunk: str) -> None:
        since = await self._scratch.footprints([(side.base, trunk) for side in sides])
        meeting = [side for side in sides if side.footprint.meets(since[side.base, trunk])]
        merges = await self._merge([(side.tip, trunk) for side in meeting])
        commits = await self._scratch.commit(merges)
        landed = await self._scratch.footprints([(trunk, commit) for commit in commits.values()])
        for side in sides:
            if merge := merges.get((side.tip, trunk)):
                files, conflicts, _ = _verdict(side.footprint, since[side.base, trunk], merge)
                changed = sorted(landed[trunk, commits[side.tip, trunk]].files)
                self._verdicts.put((files, conflicts, changed), side.tip, trunk)
            elif side.tip not in self.failures:
                self._verdicts.put(([], [], []), side.tip, trunk)

    async def _caught_up(self, pairs: Sequence[tuple[Side, Side]]) -> list[Pair]:
        """The two commits to merge for each pair.

        A line that conflicts with the default branch conflicts with every fresher line too.
        Merged with that one's base first, it has only the conflicts that are their own.
        """
        ways = (way for one, other in pairs for way in ((one, other), (other, one)))
        spans = [(one.tip, other.base) for one, other in ways if other.base in one.lags]
        merges = await self._merge(spans)
        commits = await self._scratch.commit(
            {span: merge for span, merge in merges.items() if not merge.clean}
        )
        return [
            (
                commits.get((one.tip, other.base), one.tip),
                commits.get((other.tip, one.base), other.tip),
            )
            for one, other in pairs
        ]

    async def _merge(self, pairs: Sequence[Pair]) -> dict[Pair, Merge]:
        merges = {}
        for pair, merge in (await self._scratch.merge(pairs)).items():
            if isinstance(merge, GitError):
                self.failures |= dict.fromkeys(pair, str(merge))
            else:
                merges[pair] = merge
        return merges


def _commits(one: Side, other: Side) -> tuple[str, ...]:
    first, second = sorted([(one.tip, one.base), (other.tip, other.base)])
    return (*first, *second)


def _verdict(one: Footprint, other: Footprint, merge: Merge) -> Verdict:
    shared = one.shared(other)
    conflicts = () if merge.clean else merge.conflicts or one.contested(other) or shared
    return sorted(shared.union(conflicts)), sorted(conflicts), []
