"""Comparing every line of work in one repository, with no alarm that is not worth raising."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from subagents.base.text import readable
from subagents.git.divergence import BranchHistory
from subagents.team.radar.footprints import meeting_pairs
from subagents.team.radar.results import Line, Overlap, ScanFindings, Unchecked
from subagents.team.radar.scratch import Scratch
from subagents.team.radar.trials import Side, Trials
from subagents.team.radar.verdicts import MergeVerdict, MergeVerdicts

_NO_HISTORY = "shares no history with the default branch here; if the clone is shallow, deepen it"


class Comparison:
    def __init__(
        self, repo: str, history: BranchHistory, scratch: Scratch, verdicts: MergeVerdicts
    ) -> None:
        self._repo, self._history, self._scratch = repo, history, scratch
        self._bases = {tip: branch.base for tip, branch in history.branches.items()}
        # The commits of each tip that the default branch lacks.
        self._own = {tip: frozenset(branch.own) for tip, branch in history.branches.items()}
        self._trials = Trials(scratch, verdicts)
        self._sides: dict[str, Side] = {}

    async def run(self, default: Line, lines: Sequence[Line], only: str | None) -> ScanFindings:
        """With `only`, a line's ref, the other lines are not tried with each other."""
        spans = [(base, line.tip) for line in lines if (base := self._bases[line.tip])]
        for (base, tip), footprint in (await self._scratch.footprints(spans)).items():
            self._sides[tip] = Side(tip, base, footprint, self._lacking(tip))
        landings = await self._trials.against_default(list(self._sides.values()), default.tip)
        live = [line for line in lines if line.tip in landings and _adds_work(landings[line.tip])]
        for tip, (_, _, landed) in landings.items():
            side = self._sides[tip]
            self._sides[tip] = replace(side, footprint=side.footprint.including(landed))

        pairs = await self._pairs(live)
        if only:
            pairs = {(a, b): sides for (a, b), sides in pairs.items() if only in (a.ref, b.ref)}
        verdicts = await self._trials.between(list(pairs.values()))
        found = {(line, default): landings[line.tip] for line in live}
        found |= {pair: verdict for pair, verdict in zip(pairs, verdicts, strict=True) if verdict}
        return replace(
            await asyncio.to_thread(self._findings, live, found),
            unchecked=tuple(filter(None, map(self._unchecked, lines))),
            landed=frozenset(one.ref for one in set(lines) - set(live) if one.tip in landings),
            touched={line.ref: self._sides[line.tip].footprint.files for line in live},
        )

    def _lacking(self, tip: str) -> frozenset[str]:
        """The other lines' bases that this one does not have."""
        bit, mainline = 1 << list(self._history.branches).index(tip), self._history.mainline
        return frozenset(base for base in self._bases.values() if base and not mainline[base] & bit)

    def _unchecked(self, line: Line) -> Unchecked | None:
        if failure := self._trials.failures.get(line.tip):
            return Unchecked(self._repo, line.name, failure, line.ref, is_failure=True)
        if self._bases[line.tip] is None:
            return Unchecked(self._repo, line.name, _NO_HISTORY, line.ref)
        return None

    async def _pairs(self, lines: Sequence[Line]) -> dict[tuple[Line, Line], tuple[Side, Side]]:
        footprints = [self._sides[line.tip].footprint for line in lines]
        pairs = {}
        for first, second in await asyncio.to_thread(meeting_pairs, footprints):
            one, other = lines[first], lines[second]
            if not self._are_stacked(one, other) and not _is_one_persons_copy(one, other):
                pairs[one, other] = self._sides[one.tip], self._sides[other.tip]
        # Two people on one branch have its commits in common, and can still collide.
        for one, other in combinations(lines, 2):
            if _are_on_one_branch(one, other) and self._are_stacked(one, other):
                fork = (await self._scratch.git("merge-base", one.tip, other.tip)).text
                since = await self._scratch.footprints([(fork, one.tip), (fork, other.tip)])
                mine, theirs = since[fork, one.tip], since[fork, other.tip]
                if mine.meets(theirs):
                    pairs[one, other] = Side(one.tip, fork, mine), Side(other.tip, fork, theirs)
        return pairs

    def _findings(
        self, lines: Sequence[Line], found: dict[tuple[Line, Line], MergeVerdict]
    ) -> ScanFindings:
        by_refs = {
            frozenset((one.ref, other.ref)): verdict for (one, other), verdict in found.items()
        }
        beneath = {line.ref: [one for one in lines if self._rests_on(line, one)] for line in lines}

        def is_inherited(line: Line, other: Line, verdict: MergeVerdict) -> bool:
            """Whether this is only the overlap of a branch that `line` is built on."""
            if line.kind == "default" or (line.kind != "snapshot" and other.kind == "default"):
                return False
            mine = self._sides[line.tip].footprint.files
            for under in beneath[line.ref]:
                theirs = self._sides[under.tip].footprint.files
                same = by_refs.get(frozenset((under.ref, other.ref)), ())[:2] == verdict[:2]
                if same and all(mine.get(path) == theirs.get(path) for path in verdict[0]):
                    return True
            return False

        every = (
            Overlap(
                repo=self._repo,
                a=one.name,
                b=other.name,
                files=tuple(map(readable, verdict[0])),
                conflicts=tuple(map(readable, verdict[1])),
                sides=(one, other),
            )
            for (one, other), verdict in found.items()
            if verdict[0]
        )
        overlaps: list[Overlap] = []
        marks: list[tuple[str, str]] = []
        for overlap in sorted(every, key=lambda one: one.urgency):
            ways = (overlap.sides, overlap.sides[::-1])
            own = [(a, b) for a, b in ways if not is_inherited(b, a, found[overlap.sides])]
            if len(own) == len(ways):
                overlaps.append(overlap)
            if overlap.conflicts:
                marks += ((line.ref, other.name) for line, other in own if line.kind != "default")
        return ScanFindings(tuple(overlaps), marks=tuple(marks))

    def _are_stacked(self, one: Line, other: Line) -> bool:
        """Whether their merge base is off the default branch."""
        return not self._own[one.tip].isdisjoint(self._own[other.tip])

    def _rests_on(self, line: Line, under: Line) -> bool:
        if line.tip == under.tip:
            return under.ref < line.ref
        return under.tip in self._own[line.tip]


def _adds_work(landing: MergeVerdict) -> bool:
    """False for a line whose every change the default branch already has."""
    files, conflicts, landed = landing
    return bool(conflicts or landed or not files)


def _is_one_persons_copy(one: Line, other: Line) -> bool:
    """Such as a branch and its author's rebase of it, which is going to replace it."""
    return one.branch == other.branch and one.email.casefold() == other.email.casefold()


def _are_on_one_branch(one: Line, other: Line) -> bool:
    return one.branch == other.branch and not _is_one_persons_copy(one, other)
