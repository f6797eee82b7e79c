"""Trial merges of a line with the default branch, and of two lines with each other."""

from collections.abc import Sequence
from dataclasses import dataclass

from subagents.base.errors import GitError
from subagents.team.radar.footprints import Footprint
from subagents.team.radar.scratch import Merge, Pair, Scratch
from subagents.team.radar.verdicts import MergeVerdict, MergeVerdicts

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
    def __init__(self, scratch: Scratch, verdicts: MergeVerdicts) -> None:
        self._scratch, self._verdicts = scratch, verdicts
        # Why a tip could not be merged with something.
        self.failures: dict[str, str] = {}

    async def against_default(self, sides: Sequence[Side], trunk: str) -> dict[str, MergeVerdict]:
        """A verdict by tip. It is empty where the two do not meet."""
        pending = [side for side in sides if not self._verdicts.get(side.tip, trunk)]
        pending.sort(key=lambda side: side.base)
        for start in range(0, len(pending), _FORKS_AT_ONCE):
            await self._land(pending[start : start + _FORKS_AT_ONCE], trunk)
        return {side.tip: found for side in sides if (found := self._verdicts.get(side.tip, trunk))}

    async def between(self, pairs: Sequence[tuple[Side, Side]]) -> list[MergeVerdict | None]:
        """A verdict for each pair, or None where git could not try."""
        pending = [pair for pair in pairs if not self._verdicts.get(*_commits(*pair))]
        merges = await self._own_merges(pending)
        for one, other in pending:
            if merge := merges.get((one.tip, other.tip)):
                verdict = _verdict(one.footprint, other.footprint, merge)
                self._verdicts.put(verdict, *_commits(one, other))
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

    async def _own_merges(self, pairs: Sequence[tuple[Side, Side]]) -> dict[Pair, Merge]:
        """Each pair's merge, by its tips, with only the conflicts that are their own.

        A line that conflicts with the default branch conflicts with every fresher line too,
        so it is merged with that one's base first.
        """
        ways = (way for one, other in pairs for way in ((one, other), (other, one)))
        spans = [(one.tip, other.base) for one, other in ways if other.base in one.lags]
        rough = {span: one for span, one in (await self._merge(spans)).items() if not one.clean}
        commits = await self._scratch.commit(rough)
        starts = [
            (commits.get((a.tip, b.base), a.tip), commits.get((b.tip, a.base), b.tip))
            for a, b in pairs
        ]
        tried = await self._merge(starts)
        merges: dict[Pair, Merge] = {}
        doubtful = []
        for (a, b), start in zip(pairs, starts, strict=True):
            catch_ups = filter(None, (rough.get((a.tip, b.base)), rough.get((b.tip, a.base))))
            marked = {path for catch_up in catch_ups for path in catch_up.conflicts}
            if merge := tried.get(start):
                merges[a.tip, b.tip] = merge
                # Conflict markers can clash with a change that both sides agree on.
                if merge.conflicts and marked.issuperset(merge.conflicts):
                    doubtful.append((a.tip, b.tip))
        for tips, direct in (await self._merge(doubtful)).items():
            real = tuple(path for path in merges[tips].conflicts if path in direct.conflicts)
            merges[tips] = Merge(direct.tree, clean=not real, conflicts=real)
        for (a, b), start in zip(pairs, starts, strict=True):
            if start not in tried:
                self.failures |= dict.fromkeys((a.tip, b.tip), self.failures[start[0]])
        return merges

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


def _verdict(one: Footprint, other: Footprint, merge: Merge) -> MergeVerdict:
    shared = one.shared(other)
    conflicts = () if merge.clean else merge.conflicts or one.contested(other) or shared
    return sorted(shared.union(conflicts)), sorted(conflicts), []
