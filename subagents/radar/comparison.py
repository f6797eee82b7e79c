"""The comparison of one repository's lines of work: which pairs to merge, and what they show."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from subagents.git.divergence import BranchHistory
from subagents.radar.ancestry import Ancestry, read_ancestry
from subagents.radar.attributes import MergeAttributes
from subagents.radar.findings import LineStack, build_findings
from subagents.radar.footprints import meeting_pairs
from subagents.radar.groups import FileGroups, group_by_crowded_file
from subagents.radar.results import ScanFindings, UncheckedWork, WorkLine
from subagents.radar.scratch import TrialRepository
from subagents.radar.trials import MergeSide, Pairing, TrialMerges
from subagents.radar.verdicts import MergeVerdict, MergeVerdicts

LinePair = tuple[WorkLine, WorkLine]

_NO_HISTORY = "shares no history with the default branch here; if the clone is shallow, deepen it"


class Comparison:
    """One scan of a repository, which merges each line with the default branch and the others."""

    def __init__(
        self, repo: str, history: BranchHistory, scratch: TrialRepository, verdicts: MergeVerdicts
    ) -> None:
        self._repo = repo
        self._history = history
        self._scratch = scratch
        # The commit at which each tip left the default branch, or None if they share no history.
        self._bases = {tip: branch.base for tip, branch in history.branches.items()}
        # The commits of each tip that the default branch lacks.
        self._own_commits = {tip: frozenset(branch.own) for tip, branch in history.branches.items()}
        self._trials = TrialMerges(scratch, verdicts)
        self._sides: dict[str, MergeSide] = {}
        self._ancestry = Ancestry("")
        # By ref, the base branches that a line shares commits with, the closest first, and where
        # it left each.
        self._cut_from: dict[str, dict[WorkLine, str]] = {}
        self._file_groups = FileGroups()

    async def run(
        self, default: WorkLine, lines: Sequence[WorkLine], only: str | None
    ) -> ScanFindings:
        """Try the merges, and return what overlaps, what could not be tried and what has landed.

        With `only`, a line's ref, the other lines are not tried with each other.
        """
        with_default = await self._merge_with_default(default, lines)
        tried = [line for line in lines if line.tip in with_default]
        unmerged = [line for line in tried if _adds_work(with_default[line.tip])]
        await self._read_ancestry(default, unmerged)
        if not only:  # One line has few enough pairs for all of them to be tried.
            files = {line.ref: self._sides[line.tip].footprint.files for line in unmerged}
            self._file_groups = await asyncio.to_thread(group_by_crowded_file, files)

        pair_verdicts = await self._merge_pairs(default, unmerged, only)
        still_crowded = self._file_groups.without_mergeable_files(pair_verdicts)
        if still_crowded != self._file_groups:
            self._file_groups = still_crowded
            pair_verdicts = await self._merge_pairs(default, unmerged, only)
        verdicts = {(line, default): with_default[line.tip] for line in unmerged} | pair_verdicts

        stacks = await self._build_stacks(unmerged)
        findings = await asyncio.to_thread(
            build_findings, self._repo, stacks, verdicts, self._file_groups
        )
        unchecked = filter(None, map(self._as_unchecked, lines))
        return replace(
            findings,
            unchecked=(*unchecked, *findings.unchecked),
            landed=frozenset(line.ref for line in set(tried) - set(unmerged)),
        )

    async def _merge_pairs(
        self, default: WorkLine, lines: Sequence[WorkLine], only: str | None
    ) -> dict[LinePair, MergeVerdict]:
        """Return the verdict of each two lines that need a merge, where git could try it."""
        pairings = await self._pairings_off_default(default, lines)
        pairings |= await self._pairings_on_default(default, lines)
        if only:
            pairings = self._pairings_about(only, pairings)
        verdicts = await self._trials.between(list(pairings.values()))
        return {
            pair: verdict
            for pair, verdict in zip(pairings, verdicts, strict=True)
            if verdict is not None
        }

    def _pairings_about(
        self, ref: str, pairings: dict[LinePair, Pairing]
    ) -> dict[LinePair, Pairing]:
        """Return the pairings in which the line `ref`, or a base branch of it, is one side."""
        wanted = {ref, *(base.ref for base in self._cut_from.get(ref, ()))}
        return {
            (line, other): pairing
            for (line, other), pairing in pairings.items()
            if line.ref in wanted or other.ref in wanted
        }

    async def _merge_with_default(
        self, default: WorkLine, lines: Sequence[WorkLine]
    ) -> dict[str, MergeVerdict]:
        """Return the verdict of each tip's merge with the default branch, and fill in `_sides`."""
        spans = []
        for line in lines:
            base = self._bases[line.tip]
            if base:
                spans.append((base, line.tip))
        footprints = await self._scratch.footprints(spans)
        for (base, tip), footprint in footprints.items():
            self._sides[tip] = MergeSide(
                tip,
                base,
                footprint,
                missing_bases=self._bases_missing_from(tip),
                has_merges=not self._history.merges.isdisjoint(self._own_commits[tip]),
            )
        verdicts = await self._trials.against_default(list(self._sides.values()), default.tip)
        for tip, verdict in verdicts.items():
            side = self._sides[tip]
            self._sides[tip] = replace(side, footprint=side.footprint.including(verdict.changed))
        return verdicts

    def _bases_missing_from(self, tip: str) -> frozenset[str]:
        """Return the other lines' bases that are not in the history of `tip`."""
        # `mainline` gives each commit of the default branch one bit for every branch that has it.
        bit = 1 << list(self._history.branches).index(tip)
        mainline = self._history.mainline
        return frozenset(base for base in self._bases.values() if base and not mainline[base] & bit)

    def _as_unchecked(self, line: WorkLine) -> UncheckedWork | None:
        """Return why git could not compare the line, or None if it could."""
        failure = self._trials.failures.get(line.tip)
        if failure:
            return UncheckedWork(self._repo, line.name, failure, line.ref, is_failure=True)
        if self._bases[line.tip] is None:
            return UncheckedWork(self._repo, line.name, _NO_HISTORY, line.ref)
        return None

    async def _read_ancestry(self, default: WorkLine, lines: Sequence[WorkLine]) -> None:
        """Work out which lines share commits, and which base branches each was cut from."""
        own_commits = [self._own_commits[line.tip] for line in lines]
        any_is_shared = sum(map(len, own_commits)) > len(frozenset().union(*own_commits))
        if any_is_shared:
            tips = [line.tip for line in lines]
            self._ancestry = await read_ancestry(self._scratch, tips, default.tip)
        base_branches = [line for line in lines if line.is_base_branch]
        for line in lines:
            candidates = [] if line.is_base_branch else base_branches
            self._cut_from[line.ref] = self._find_base_branches(line, candidates)

    def _find_base_branches(
        self, line: WorkLine, candidates: Sequence[WorkLine]
    ) -> dict[WorkLine, str]:
        """Return where `line` left each base branch that it shares commits with, closest first."""
        closest_first = sorted(
            candidates, key=lambda base: -self._ancestry.count_common(line.tip, base.tip)
        )
        forks = {}
        for base in closest_first:
            fork = self._ancestry.fork_of(line.tip, base.tip)
            if fork and not _is_one_persons_copy(line, base):
                forks[base] = fork
        return forks

    async def _pairings_on_default(
        self, default: WorkLine, lines: Sequence[WorkLine]
    ) -> dict[LinePair, Pairing]:
        """Pair the lines that will meet on the default branch, whichever lands first."""
        sides = [self._sides[line.tip] for line in lines]
        footprints = [side.footprint for side in sides]
        crowded = self._file_groups.refs_by_path
        index_pairs = await asyncio.to_thread(meeting_pairs, footprints, crowded)
        indexes = {line.ref: index for index, line in enumerate(lines)}
        for refs in sorted(self._file_groups.sample(), key=sorted):
            first, second = sorted(indexes[ref] for ref in refs)
            index_pairs.append((first, second))
        attributes = await self._trials.attributes_once_landed(sides, default.tip)
        for index, side in enumerate(sides):
            # A line that changes `.gitattributes` can make any other line's merge conflict, so it
            # is paired with all of them.
            if attributes[side.tip] != attributes[default.tip]:
                index_pairs += [(earlier, index) for earlier in range(index)]
                index_pairs += [(index, later) for later in range(index + 1, len(sides))]
        pairings = {}
        for first, second in index_pairs:
            line = lines[first]
            other = lines[second]
            fork_off_default = self._ancestry.fork_of(line.tip, other.tip)
            if fork_off_default or _is_one_persons_copy(line, other):
                continue
            pairings[line, other] = Pairing(
                sides[first],
                sides[second],
                attributes=frozenset((attributes[line.tip], attributes[other.tip])),
                base_attributes=attributes[default.tip],
            )
        return pairings

    async def _pairings_off_default(
        self, default: WorkLine, lines: Sequence[WorkLine]
    ) -> dict[LinePair, Pairing]:
        """Pair the lines that share commits which the default branch lacks, and then diverge."""
        forks = await asyncio.to_thread(self._find_forks, lines)
        forks = await self._without_crowded_pairs(forks)
        if not forks:
            return {}
        attributes = await self._scratch.attributes_of([line.tip for line in (default, *lines)])

        def pair_all() -> dict[LinePair, Pairing]:
            return {
                (line, other): self._pairing_at_fork(fork, line, other, default, attributes)
                for (line, other), fork in forks.items()
            }

        return await asyncio.to_thread(pair_all)

    def _find_forks(self, lines: Sequence[WorkLine]) -> dict[LinePair, str]:
        """Return the commit off the default branch at which each two lines diverge, if they do."""
        forks = {}
        for line, other in combinations(lines, 2):
            fork = self._ancestry.fork_of(line.tip, other.tip)
            if fork and fork not in (line.tip, other.tip) and not _is_one_persons_copy(line, other):
                forks[line, other] = fork
        return forks

    async def _without_crowded_pairs(self, forks: dict[LinePair, str]) -> dict[LinePair, str]:
        """Leave out the pairs that have met only in crowded files since their fork.

        Those in the sample stay.
        """
        if not self._file_groups.refs_by_path:
            return forks
        spans = {(fork, line.tip) for pair, fork in forks.items() for line in pair}
        since_fork = await self._scratch.footprints(sorted(spans))
        sample = self._file_groups.sample()

        def needs_merge(line: WorkLine, other: WorkLine, fork: str) -> bool:
            changes = since_fork[fork, line.tip]
            other_changes = since_fork[fork, other.tip]
            crowded = self._file_groups.shared_by(line.ref, other.ref)
            return (
                not crowded
                or frozenset((line.ref, other.ref)) in sample
                or not changes.shared_files(other_changes) <= crowded
                or bool(changes.contested_folders(other_changes))
                or not self._ancestry.is_only_merge_base(fork, line.tip, other.tip)
            )

        return await asyncio.to_thread(
            lambda: {pair: fork for pair, fork in forks.items() if needs_merge(*pair, fork)}
        )

    def _pairing_at_fork(
        self,
        fork: str,
        line: WorkLine,
        other: WorkLine,
        default: WorkLine,
        attributes: dict[str, MergeAttributes],
    ) -> Pairing:
        """Return the pairing of two lines that diverge at `fork`. `attributes` are by tip."""
        bases = self._cut_from[line.ref]
        other_bases = self._cut_from[other.ref]
        shared_base = next((base for base in bases if base in other_bases), default)
        if shared_base is default:
            side = self._sides[line.tip]
            other_side = self._sides[other.tip]
        else:
            side = self._side_from_base_branch(line, bases[shared_base], other_bases[shared_base])
            other_side = self._side_from_base_branch(
                other, other_bases[shared_base], bases[shared_base]
            )
        # A merge follows the attributes of its target. If one line is the other's base branch, that
        # line is the target. Otherwise either may be.
        targets = [target for target in (line, other) if target in bases or target in other_bases]
        if not targets:
            targets = [line, other]
        return Pairing(
            side,
            other_side,
            attributes=frozenset(attributes[target.tip] for target in targets),
            base_attributes=attributes[shared_base.tip],
            fork=fork,
            may_have_more_bases=not self._ancestry.is_only_merge_base(fork, line.tip, other.tip),
        )

    def _side_from_base_branch(self, line: WorkLine, base: str, others_base: str) -> MergeSide:
        """Return the side of a line that left a base branch at `base`.

        The other line of the pair left that branch at `others_base`.
        """
        missing_bases = frozenset({others_base}) - self._own_commits[line.tip]
        return MergeSide(line.tip, base, self._sides[line.tip].footprint, missing_bases)

    async def _build_stacks(self, lines: Sequence[WorkLine]) -> dict[str, LineStack]:
        """Return what each line is built on, by its ref."""
        spans = [(fork, line.tip) for line in lines for fork in self._cut_from[line.ref].values()]
        footprints = await self._scratch.footprints(spans)
        stacks = {}
        for line in lines:
            forks = self._cut_from[line.ref]
            stacks[line.ref] = LineStack(
                files=self._sides[line.tip].footprint.files,
                rests_on=[under.ref for under in lines if self._rests_on(line, under)],
                since_base_branches={
                    base.ref: footprints[fork, line.tip] for base, fork in forks.items()
                },
            )
        return stacks

    def _rests_on(self, line: WorkLine, under: WorkLine) -> bool:
        """Return whether `line` is built on `under`, and so has all of its commits.

        A base branch, such as `develop`, never counts as built on an ordinary branch.
        """
        if line.is_base_branch and not under.is_base_branch:
            return False
        if line.tip == under.tip:
            # Of two lines at one commit, a base branch is the lower, and else the first by name.
            return (not under.is_base_branch, under.ref) < (not line.is_base_branch, line.ref)
        return under.tip in self._own_commits[line.tip]


def _adds_work(verdict: MergeVerdict) -> bool:
    """Return whether a line brings anything new, given its verdict with the default branch.

    It does not if both have touched the same files, and merging them is clean and changes nothing.
    """
    has_landed = verdict.files and not verdict.conflicts and not verdict.changed
    return not has_landed


def _is_one_persons_copy(line: WorkLine, other: WorkLine) -> bool:
    """Return whether two lines are one person's versions of the same branch.

    An example is a branch and its author's rebase of it, which is going to replace it.
    """
    return line.branch == other.branch and line.email.casefold() == other.email.casefold()
