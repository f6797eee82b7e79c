"""Choosing which lines of work in one repository to merge, and merging them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from subagents.git.divergence import BranchHistory
from subagents.radar.ancestry import Ancestry, read_ancestry
from subagents.radar.attributes import Attributes
from subagents.radar.findings import Stack, findings_of
from subagents.radar.footprints import meeting_pairs
from subagents.radar.results import Line, ScanFindings, Unchecked
from subagents.radar.scratch import Scratch
from subagents.radar.trials import Pairing, Side, Trials
from subagents.radar.verdicts import MergeVerdict, MergeVerdicts

_NO_HISTORY = "shares no history with the default branch here; if the clone is shallow, deepen it"


class Comparison:
    def __init__(
        self, repo: str, history: BranchHistory, scratch: Scratch, verdicts: MergeVerdicts
    ) -> None:
        self._repo = repo
        self._history = history
        self._scratch = scratch
        self._bases = {tip: branch.base for tip, branch in history.branches.items()}
        # The commits of each tip that the default branch lacks.
        self._own = {tip: frozenset(branch.own) for tip, branch in history.branches.items()}
        self._trials = Trials(scratch, verdicts)
        self._sides: dict[str, Side] = {}
        self._ancestry = Ancestry("")
        # By ref, the base branches that a line shares commits with, the closest first, and where
        # it left each.
        self._cut_from: dict[str, dict[Line, str]] = {}

    async def run(self, default: Line, lines: Sequence[Line], only: str | None) -> ScanFindings:
        """With `only`, a line's ref, the other lines are not tried with each other."""
        landings = await self._land(default, lines)
        live = [line for line in lines if line.tip in landings and _adds_work(landings[line.tip])]
        await self._read_ancestry(default, live)

        pairings = await self._pairings_off_default(default, live)
        pairings |= await self._pairings(default, live)
        if only:
            wanted = {only, *(base.ref for base in self._cut_from.get(only, ()))}
            pairings = {(a, b): it for (a, b), it in pairings.items() if wanted & {a.ref, b.ref}}
        verdicts = await self._trials.between(list(pairings.values()))
        found = {(line, default): landings[line.tip] for line in live}
        found |= {pair: it for pair, it in zip(pairings, verdicts, strict=True) if it}

        stacks = await self._stacks(live)
        findings = await asyncio.to_thread(findings_of, self._repo, stacks, found)
        return replace(
            findings,
            unchecked=(*filter(None, map(self._unchecked, lines)), *findings.unchecked),
            landed=frozenset(one.ref for one in set(lines) - set(live) if one.tip in landings),
        )

    async def _land(self, default: Line, lines: Sequence[Line]) -> dict[str, MergeVerdict]:
        spans = [(base, line.tip) for line in lines if (base := self._bases[line.tip])]
        for (base, tip), footprint in (await self._scratch.footprints(spans)).items():
            has_merges = not self._history.merges.isdisjoint(self._own[tip])
            self._sides[tip] = Side(tip, base, footprint, self._lacking(tip), has_merges)
        landings = await self._trials.against_default(list(self._sides.values()), default.tip)
        for tip, landing in landings.items():
            side = self._sides[tip]
            self._sides[tip] = replace(side, footprint=side.footprint.including(landing.changed))
        return landings

    def _lacking(self, tip: str) -> frozenset[str]:
        """The other lines' bases that this one does not have."""
        bit = 1 << list(self._history.branches).index(tip)
        mainline = self._history.mainline
        return frozenset(base for base in self._bases.values() if base and not mainline[base] & bit)

    def _unchecked(self, line: Line) -> Unchecked | None:
        failure = self._trials.failures.get(line.tip)
        if failure:
            return Unchecked(self._repo, line.name, failure, line.ref, is_failure=True)
        if self._bases[line.tip] is None:
            return Unchecked(self._repo, line.name, _NO_HISTORY, line.ref)
        return None

    async def _read_ancestry(self, default: Line, lines: Sequence[Line]) -> None:
        owns = [self._own[line.tip] for line in lines]
        if sum(map(len, owns)) > len(frozenset().union(*owns)):
            tips = [line.tip for line in lines]
            self._ancestry = await read_ancestry(self._scratch, tips, default.tip)
        base_branches = [line for line in lines if line.is_base_branch]
        for line in lines:
            self._cut_from[line.ref] = (
                {} if line.is_base_branch else self._forks(line, base_branches)
            )

    def _forks(self, line: Line, base_branches: Sequence[Line]) -> dict[Line, str]:
        forks = {}
        for base in sorted(
            base_branches, key=lambda base: -self._ancestry.count_common(line.tip, base.tip)
        ):
            fork = self._ancestry.fork_of(line.tip, base.tip)
            if fork and not _is_one_persons_copy(line, base):
                forks[base] = fork
        return forks

    async def _pairings(
        self, default: Line, lines: Sequence[Line]
    ) -> dict[tuple[Line, Line], Pairing]:
        """Pair the lines that will meet on the default branch, whichever lands first."""
        sides = [self._sides[line.tip] for line in lines]
        meeting = await asyncio.to_thread(meeting_pairs, [side.footprint for side in sides])
        attributes = await self._trials.attributes_once_landed(sides, default.tip)
        # Once one of these has landed, any line can conflict with what the default branch has.
        for changing, side in enumerate(sides):
            if attributes[side.tip] != attributes[default.tip]:
                others = (at for at in range(len(sides)) if at != changing)
                meeting += ((min(changing, at), max(changing, at)) for at in others)
        pairings = {}
        for first, second in meeting:
            one = lines[first]
            other = lines[second]
            if self._ancestry.fork_of(one.tip, other.tip) or _is_one_persons_copy(one, other):
                continue
            either = frozenset((attributes[one.tip], attributes[other.tip]))
            pairings[one, other] = Pairing(
                sides[first], sides[second], either, attributes[default.tip]
            )
        return pairings

    async def _pairings_off_default(
        self, default: Line, lines: Sequence[Line]
    ) -> dict[tuple[Line, Line], Pairing]:
        """Pair the lines that share commits which the default branch lacks, and then diverge."""

        def find_forks() -> dict[tuple[Line, Line], str]:
            forks = {}
            for one, other in combinations(lines, 2):
                fork = self._ancestry.fork_of(one.tip, other.tip)
                if fork and fork not in (one.tip, other.tip):
                    forks[one, other] = fork
            return {pair: fork for pair, fork in forks.items() if not _is_one_persons_copy(*pair)}

        forks = await asyncio.to_thread(find_forks)
        if not forks:
            return {}
        own = await self._scratch.attributes_of([line.tip for line in (default, *lines)])
        return await asyncio.to_thread(
            lambda: {
                pair: self._pairing_at(fork, *pair, default, own) for pair, fork in forks.items()
            }
        )

    def _pairing_at(
        self, fork: str, one: Line, other: Line, default: Line, attributes: dict[str, Attributes]
    ) -> Pairing:
        mine = self._cut_from[one.ref]
        theirs = self._cut_from[other.ref]
        sides = (self._sides[one.tip], self._sides[other.tip])
        base = next((base for base in mine if base in theirs), default)
        if base is not default:
            sides = (
                self._side_from(one, mine[base], theirs[base]),
                self._side_from(other, theirs[base], mine[base]),
            )
        # Work is merged into its base branch, and not the other way.
        targets = [line for line in (one, other) if line in mine or line in theirs] or [one, other]
        return Pairing(
            *sides,
            attributes=frozenset(attributes[target.tip] for target in targets),
            base_attributes=attributes[base.tip],
            fork=fork,
            may_have_more_bases=not self._ancestry.is_only_merge_base(fork, one.tip, other.tip),
        )

    def _side_from(self, line: Line, base: str, others_base: str) -> Side:
        lags = frozenset({others_base}) - self._own[line.tip]
        return Side(line.tip, base, self._sides[line.tip].footprint, lags)

    async def _stacks(self, lines: Sequence[Line]) -> dict[str, Stack]:
        spans = [(fork, line.tip) for line in lines for fork in self._cut_from[line.ref].values()]
        since = await self._scratch.footprints(spans)
        return {
            line.ref: Stack(
                files=self._sides[line.tip].footprint.files,
                rests_on=[under.ref for under in lines if self._rests_on(line, under)],
                since_base_branches={
                    base.ref: since[fork, line.tip]
                    for base, fork in self._cut_from[line.ref].items()
                },
            )
            for line in lines
        }

    def _rests_on(self, line: Line, under: Line) -> bool:
        if line.is_base_branch and not under.is_base_branch:
            return False
        if line.tip == under.tip:
            return (not under.is_base_branch, under.ref) < (not line.is_base_branch, line.ref)
        return under.tip in self._own[line.tip]


def _adds_work(landing: MergeVerdict) -> bool:
    """False for a line whose every change the default branch already has."""
    return bool(landing.conflicts or landing.changed or not landing.files)


def _is_one_persons_copy(one: Line, other: Line) -> bool:
    """Such as a branch and its author's rebase of it, which is going to replace it."""
    return one.branch == other.branch and one.email.casefold() == other.email.casefold()
