"""Trial merges of a line with the default branch, and of two lines with each other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from subagents.base.errors import GitError
from subagents.radar.attributes import Attributes
from subagents.radar.footprints import Footprint
from subagents.radar.scratch import Merge, Pair, Scratch
from subagents.radar.undecided import merge_as_in_source
from subagents.radar.verdicts import MergeVerdict, MergeVerdicts

# The changes since a fork can be large, so only those of a few are held at once.
_FORKS_AT_ONCE = 32


@dataclass(frozen=True)
class Side:
    tip: str
    # Where it left the default branch, or else the base branch that both sides were cut from.
    base: str
    footprint: Footprint
    # The other lines' bases that it lacks.
    lags: frozenset[str] = frozenset()
    # Then it may have several merge bases, and its footprint from one of them can miss a conflict.
    has_merges: bool = False


@dataclass(frozen=True)
class Pairing:
    """Two lines to be merged with each other."""

    one: Side
    other: Side
    # Git follows those of the side that is checked out, so there can be two sets to try.
    attributes: frozenset[Attributes]
    # Those of the branch that they were cut from, which decide whether a conflict is with that.
    base_attributes: Attributes
    # Their merge base, if it is off the default branch. Their footprints then count from it.
    fork: str | None = None
    may_have_more_bases: bool = False

    @cached_property
    def key(self) -> tuple[str, ...]:
        first, second = sorted([(self.one.tip, self.one.base), (self.other.tip, self.other.base)])
        digests = sorted(one.digest for one in self.attributes)
        return (*first, *second, *digests, self.base_attributes.digest)


class Trials:
    def __init__(self, scratch: Scratch, verdicts: MergeVerdicts) -> None:
        self._scratch = scratch
        self._verdicts = verdicts
        # Why a tip could not be merged with something.
        self.failures: dict[str, str] = {}

    async def against_default(self, sides: Sequence[Side], trunk: str) -> dict[str, MergeVerdict]:
        """A verdict by tip. It is empty where the two do not meet."""
        pending = [side for side in sides if not self._verdicts.get(side.tip, trunk)]
        pending.sort(key=lambda side: side.base)
        for start in range(0, len(pending), _FORKS_AT_ONCE):
            await self._land(pending[start : start + _FORKS_AT_ONCE], trunk)
        return {side.tip: found for side in sides if (found := self._verdicts.get(side.tip, trunk))}

    async def between(self, pairings: Sequence[Pairing]) -> list[MergeVerdict | None]:
        """A verdict for each pairing, or None where git could not try."""
        by_fork = defaultdict(list)
        for pairing in pairings:
            if not self._verdicts.get(*pairing.key):
                by_fork[pairing.fork].append(pairing)
        groups = list(by_fork.values())
        for start in range(0, len(groups), _FORKS_AT_ONCE):
            pending = [one for group in groups[start : start + _FORKS_AT_ONCE] for one in group]
            await self._judge(await self._those_that_meet(pending))
        return [self._verdicts.get(*pairing.key) for pairing in pairings]

    async def attributes_once_landed(
        self, sides: Sequence[Side], trunk: str
    ) -> dict[str, Attributes]:
        """Return, by tip, the attributes that the default branch has once that tip is merged."""
        current = (await self._scratch.attributes_of([trunk]))[trunk]
        changing = [(trunk, side.tip) for side in sides if side.footprint.changes_attributes]
        commits = await self._scratch.commit(await self._merge(changing, current))
        landed = await self._scratch.attributes_of(list(commits.values()))
        found = dict.fromkeys([trunk, *(side.tip for side in sides)], current)
        return found | {tip: landed[commit] for (_, tip), commit in commits.items()}

    async def _land(self, sides: Sequence[Side], trunk: str) -> None:
        since = await self._scratch.footprints([(side.base, trunk) for side in sides])
        meeting = [
            (trunk, side.tip)
            for side in sides
            if side.has_merges or side.footprint.meets(since[side.base, trunk])
        ]
        attributes = (await self._scratch.attributes_of([trunk]))[trunk]
        merges = await self._merge(meeting, attributes)
        commits = await self._scratch.commit(merges)
        landed = await self._scratch.footprints([(trunk, commit) for commit in commits.values()])
        for side in sides:
            merge = merges.get((trunk, side.tip))
            if merge:
                verdict = _verdict(side.footprint, since[side.base, trunk], [merge])
                changed = set(landed[trunk, commits[trunk, side.tip]].files)
                # For these, the merged tree keeps the default branch's version.
                changed.update(merge.needs_driver, (move.path for move in merge.submodules))
                self._verdicts.put(verdict._replace(changed=sorted(changed)), side.tip, trunk)
            elif side.tip not in self.failures:
                self._verdicts.put(MergeVerdict(), side.tip, trunk)

    async def _those_that_meet(self, pairings: Sequence[Pairing]) -> list[Pairing]:
        """Count footprints from each fork, and settle the pairings that need no merge."""
        spans = [(it.fork, side.tip) for it in pairings if it.fork for side in (it.one, it.other)]
        since = await self._scratch.footprints(spans)
        meeting = []
        for pairing in pairings:
            if pairing.fork is None:
                meeting.append(pairing)
                continue
            mine = since[pairing.fork, pairing.one.tip]
            theirs = since[pairing.fork, pairing.other.tip]
            if pairing.may_have_more_bases or mine.meets(theirs):
                one = replace(pairing.one, footprint=mine)
                other = replace(pairing.other, footprint=theirs)
                meeting.append(replace(pairing, one=one, other=other))
            else:
                self._verdicts.put(MergeVerdict(), *pairing.key)
        return meeting

    async def _judge(self, pairings: Sequence[Pairing]) -> None:
        by_attributes = defaultdict(list)
        for pairing in pairings:
            for attributes in pairing.attributes:
                sides = (pairing.one, pairing.other)
                by_attributes[attributes, pairing.base_attributes].append(sides)
        tried: dict[Attributes, dict[Pair, Merge]] = defaultdict(dict)
        for (attributes, base_attributes), pairs in by_attributes.items():
            tried[attributes] |= await self._own_merges(pairs, attributes, base_attributes)
        for pairing in pairings:
            tips = (pairing.one.tip, pairing.other.tip)
            merges = [tried[it][tips] for it in pairing.attributes if tips in tried[it]]
            if len(merges) == len(pairing.attributes):
                verdict = _verdict(pairing.one.footprint, pairing.other.footprint, merges)
                self._verdicts.put(verdict, *pairing.key)

    async def _own_merges(
        self,
        pairs: Sequence[tuple[Side, Side]],
        attributes: Attributes,
        base_attributes: Attributes,
    ) -> dict[Pair, Merge]:
        """Each pair's merge, by its tips, with only the conflicts that are their own.

        A line that conflicts with the branch that it was cut from conflicts with every fresher
        line too, so it is merged with that one's base first.
        """
        ways = (way for one, other in pairs for way in ((one, other), (other, one)))
        spans = [(one.tip, other.base) for one, other in ways if other.base in one.lags]
        catch_ups = await self._merge(spans, base_attributes)
        rough = {span: merge for span, merge in catch_ups.items() if not merge.clean}
        commits = await self._scratch.commit(rough)
        starts = [
            (commits.get((a.tip, b.base), a.tip), commits.get((b.tip, a.base), b.tip))
            for a, b in pairs
        ]
        tried = await self._merge(starts, attributes)
        merges: dict[Pair, Merge] = {}
        # Conflict markers can clash with a change that both sides agree on.
        doubtful: dict[Pair, set[str]] = {}
        for (a, b), start in zip(pairs, starts, strict=True):
            tips = (a.tip, b.tip)
            if start not in tried:
                self.failures |= dict.fromkeys(tips, self.failures[start[0]])
                continue
            merges[tips] = tried[start]
            if start != tips and not tried[start].clean:
                own = filter(None, (rough.get((a.tip, b.base)), rough.get((b.tip, a.base))))
                doubtful[tips] = {path for catch_up in own for path in catch_up.conflicts}
        for tips, direct in (await self._merge(list(doubtful), attributes)).items():
            conflicts = merges[tips].conflicts
            if direct.clean:
                merges[tips] = direct
            elif conflicts and doubtful[tips].issuperset(conflicts):
                real = tuple(path for path in conflicts if path in direct.conflicts)
                merges[tips] = replace(direct, clean=not real, conflicts=real)
        return merges

    async def _merge(self, pairs: list[Pair], attributes: Attributes) -> dict[Pair, Merge]:
        merges = {}
        for pair, merge in (await merge_as_in_source(self._scratch, pairs, attributes)).items():
            if isinstance(merge, GitError):
                self.failures |= dict.fromkeys(pair, str(merge))
            else:
                merges[pair] = merge
        return merges


def _verdict(one: Footprint, other: Footprint, merges: Sequence[Merge]) -> MergeVerdict:
    shared = one.shared(other)
    conflicts: set[str] = set()
    for merge in merges:
        if not merge.clean:
            conflicts.update(merge.conflicts or one.contested(other) or shared or ["."])
    drivers = {path for merge in merges for path in merge.needs_driver} - conflicts
    submodules = {path for merge in merges for path in merge.needs_submodule} - conflicts
    return MergeVerdict(
        files=sorted(shared | conflicts | drivers | submodules),
        conflicts=sorted(conflicts),
        needs_driver=sorted(drivers),
        needs_submodule=sorted(submodules),
    )
