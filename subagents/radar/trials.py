"""Trial merges of a line with the default branch, and of two lines with each other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from subagents.base.errors import GitError
from subagents.radar.attributes import MergeAttributes
from subagents.radar.footprints import Footprint
from subagents.radar.scratch import CommitPair, MergeResult, TrialRepository
from subagents.radar.undecided import merge_as_in_source
from subagents.radar.verdicts import MergeVerdict, MergeVerdicts

# The changes since a fork can be large, so only those of a few are held at once.
_FORKS_AT_ONCE = 32


@dataclass(frozen=True)
class MergeSide:
    """One line of work as a side of a trial merge."""

    tip: str
    # Where it left the default branch, or else the base branch that both sides were cut from.
    base: str
    footprint: Footprint
    # The other lines' bases that it lacks.
    missing_bases: frozenset[str] = frozenset()
    # With merges it may have several merge bases, and its footprint from one can miss a conflict.
    has_merges: bool = False


@dataclass(frozen=True)
class Pairing:
    """Two lines to be merged with each other."""

    first: MergeSide
    second: MergeSide
    # Git follows the attributes of the side that is checked out, so there can be two sets to try.
    attributes: frozenset[MergeAttributes]
    # The attributes of the branch that both were cut from, for the merges with that branch.
    base_attributes: MergeAttributes
    # Their merge base, if it is off the default branch. Their footprints then count from it.
    fork: str | None = None
    may_have_more_bases: bool = False

    @cached_property
    def key(self) -> tuple[str, ...]:
        """The commits and attributes that decide the verdict, the same in either order."""
        lower, higher = sorted((side.tip, side.base) for side in (self.first, self.second))
        digests = sorted(attributes.digest for attributes in self.attributes)
        return (*lower, *higher, *digests, self.base_attributes.digest)


class TrialMerges:
    """Gives a verdict on each merge, and runs only the merges that have no stored verdict."""

    def __init__(self, scratch: TrialRepository, verdicts: MergeVerdicts) -> None:
        self._scratch = scratch
        self._verdicts = verdicts
        # This has git's error for each tip that it could not try to merge with something.
        self.failures: dict[str, str] = {}

    async def against_default(
        self, sides: Sequence[MergeSide], trunk: str
    ) -> dict[str, MergeVerdict]:
        """Return the verdict of each tip's merge with `trunk`, the default branch's commit.

        The verdict is empty where the two do not meet, and missing where git could not try.
        """
        pending = [side for side in sides if not self._verdicts.get(side.tip, trunk)]
        pending.sort(key=lambda side: side.base)
        for start in range(0, len(pending), _FORKS_AT_ONCE):
            await self._judge_against_default(pending[start : start + _FORKS_AT_ONCE], trunk)
        verdicts = {side.tip: self._verdicts.get(side.tip, trunk) for side in sides}
        return {tip: verdict for tip, verdict in verdicts.items() if verdict is not None}

    async def between(self, pairings: Sequence[Pairing]) -> list[MergeVerdict | None]:
        """Return a verdict for each pairing, or None where git could not try."""
        by_fork = defaultdict(list)
        for pairing in pairings:
            if not self._verdicts.get(*pairing.key):
                by_fork[pairing.fork].append(pairing)
        groups = list(by_fork.values())
        for start in range(0, len(groups), _FORKS_AT_ONCE):
            batch = groups[start : start + _FORKS_AT_ONCE]
            pending = [pairing for group in batch for pairing in group]
            meeting = await self._keep_meeting_pairings(pending)
            await self._judge_pairings(meeting)
        return [self._verdicts.get(*pairing.key) for pairing in pairings]

    async def attributes_once_landed(
        self, sides: Sequence[MergeSide], trunk: str
    ) -> dict[str, MergeAttributes]:
        """Return, by tip, the attributes that the default branch has once that tip is merged."""
        current = await self._attributes_at(trunk)
        changing = [(trunk, side.tip) for side in sides if side.footprint.changes_attributes]
        merges = await self._try_merges(changing, current)
        commits = await self._scratch.commit(merges)
        once_merged = await self._scratch.attributes_of(list(commits.values()))
        by_tip = dict.fromkeys([trunk, *(side.tip for side in sides)], current)
        for (_trunk, tip), commit in commits.items():
            by_tip[tip] = once_merged[commit]
        return by_tip

    async def _attributes_at(self, commit: str) -> MergeAttributes:
        by_commit = await self._scratch.attributes_of([commit])
        return by_commit[commit]

    async def _judge_against_default(self, sides: Sequence[MergeSide], trunk: str) -> None:
        """Store each side's verdict with `trunk`, and merge only the sides that could conflict."""
        trunk_changes = await self._scratch.footprints([(side.base, trunk) for side in sides])
        meeting = [
            (trunk, side.tip)
            for side in sides
            if side.has_merges or side.footprint.meets(trunk_changes[side.base, trunk])
        ]
        merges = await self._try_merges(meeting, await self._attributes_at(trunk))
        commits = await self._scratch.commit(merges)
        merged_changes = await self._scratch.footprints(
            [(trunk, commit) for commit in commits.values()]
        )
        for side in sides:
            merge = merges.get((trunk, side.tip))
            if merge:
                verdict = _build_verdict(side.footprint, trunk_changes[side.base, trunk], [merge])
                changed = set(merged_changes[trunk, commits[trunk, side.tip]].files)
                # These paths change too, though the merged tree keeps the default branch's version.
                changed.update(merge.needs_driver, (move.path for move in merge.submodules))
                self._verdicts.put(verdict._replace(changed=sorted(changed)), side.tip, trunk)
            elif side.tip not in self.failures:
                self._verdicts.put(MergeVerdict(), side.tip, trunk)

    async def _keep_meeting_pairings(self, pairings: Sequence[Pairing]) -> list[Pairing]:
        """Return the pairings that need a merge, and store an empty verdict for the others.

        A pairing with a fork comes back with its footprints counted from that fork.
        """
        spans = []
        for pairing in pairings:
            if pairing.fork:
                spans += [(pairing.fork, pairing.first.tip), (pairing.fork, pairing.second.tip)]
        since_fork = await self._scratch.footprints(spans)
        meeting = []
        for pairing in pairings:
            if pairing.fork is None:
                meeting.append(pairing)
                continue
            first_footprint = since_fork[pairing.fork, pairing.first.tip]
            second_footprint = since_fork[pairing.fork, pairing.second.tip]
            if pairing.may_have_more_bases or first_footprint.meets(second_footprint):
                first = replace(pairing.first, footprint=first_footprint)
                second = replace(pairing.second, footprint=second_footprint)
                meeting.append(replace(pairing, first=first, second=second))
            else:
                self._verdicts.put(MergeVerdict(), *pairing.key)
        return meeting

    async def _judge_pairings(self, pairings: Sequence[Pairing]) -> None:
        """Merge each pairing under each set of its attributes, and store its verdict.

        A pairing gets no verdict if git could not try one of its merges.
        """
        by_attributes = defaultdict(list)
        for pairing in pairings:
            for attributes in pairing.attributes:
                sides = (pairing.first, pairing.second)
                by_attributes[attributes, pairing.base_attributes].append(sides)
        merge_results: dict[MergeAttributes, dict[CommitPair, MergeResult]] = defaultdict(dict)
        for (attributes, base_attributes), pairs in by_attributes.items():
            merge_results[attributes] |= await self._merge_for_own_conflicts(
                pairs, attributes, base_attributes
            )
        for pairing in pairings:
            tips = (pairing.first.tip, pairing.second.tip)
            if all(tips in merge_results[attributes] for attributes in pairing.attributes):
                merges = [merge_results[attributes][tips] for attributes in pairing.attributes]
                verdict = _build_verdict(pairing.first.footprint, pairing.second.footprint, merges)
                self._verdicts.put(verdict, *pairing.key)

    async def _merge_for_own_conflicts(
        self,
        pairs: Sequence[tuple[MergeSide, MergeSide]],
        attributes: MergeAttributes,
        base_attributes: MergeAttributes,
    ) -> dict[CommitPair, MergeResult]:
        """Return each pair's merge, by its tips, with only the conflicts between the two lines.

        A line that conflicts with the branch that it was cut from conflicts with every fresher
        line too. Such a line first catches up: it is merged with the other line's base.
        """
        catch_ups = await self._conflicting_catch_ups(pairs, base_attributes)
        caught_up = await self._scratch.commit(catch_ups)
        commit_pairs = []
        for first, second in pairs:
            first_commit = caught_up.get((first.tip, second.base), first.tip)
            second_commit = caught_up.get((second.tip, first.base), second.tip)
            commit_pairs.append((first_commit, second_commit))
        merge_results = await self._try_merges(commit_pairs, attributes)

        merges: dict[CommitPair, MergeResult] = {}
        marked_paths: dict[CommitPair, set[str]] = {}
        for (first, second), commits in zip(pairs, commit_pairs, strict=True):
            tips = (first.tip, second.tip)
            if commits not in merge_results:
                self.failures |= dict.fromkeys(tips, self.failures[commits[0]])
                continue
            merges[tips] = merge_results[commits]
            has_caught_up = commits != tips
            if has_caught_up and not merge_results[commits].clean:
                marked_paths[tips] = set()
                for catch_up in ((first.tip, second.base), (second.tip, first.base)):
                    if catch_up in catch_ups:
                        marked_paths[tips].update(catch_ups[catch_up].conflicts)
        return merges | await self._recheck_directly(merges, marked_paths, attributes)

    async def _conflicting_catch_ups(
        self, pairs: Sequence[tuple[MergeSide, MergeSide]], attributes: MergeAttributes
    ) -> dict[CommitPair, MergeResult]:
        """Merge each side with the other's base if it lacks that, and return the unclean merges."""
        catch_ups = []
        for first, second in pairs:
            if second.base in first.missing_bases:
                catch_ups.append((first.tip, second.base))
            if first.base in second.missing_bases:
                catch_ups.append((second.tip, first.base))
        merges = await self._try_merges(catch_ups, attributes)
        return {commits: merge for commits, merge in merges.items() if not merge.clean}

    async def _recheck_directly(
        self,
        merges: dict[CommitPair, MergeResult],
        marked_paths: dict[CommitPair, set[str]],
        attributes: MergeAttributes,
    ) -> dict[CommitPair, MergeResult]:
        """Return a corrected merge for each pair whose conflicts came only from catching up.

        Catching up has left conflict markers in `marked_paths`, and those can clash with a change
        that both sides agree on. Merging the two tips themselves shows which conflicts are real.
        """
        corrected = {}
        direct_merges = await self._try_merges(list(marked_paths), attributes)
        for tips, direct in direct_merges.items():
            conflicts = merges[tips].conflicts
            if direct.clean:
                corrected[tips] = direct
            elif conflicts and marked_paths[tips].issuperset(conflicts):
                real_conflicts = tuple(path for path in conflicts if path in direct.conflicts)
                corrected[tips] = replace(
                    direct, clean=not real_conflicts, conflicts=real_conflicts
                )
        return corrected

    async def _try_merges(
        self, pairs: list[CommitPair], attributes: MergeAttributes
    ) -> dict[CommitPair, MergeResult]:
        """Return the merges that git could try, and note the errors of the rest in `failures`."""
        merges = {}
        results = await merge_as_in_source(self._scratch, pairs, attributes)
        for pair, merge in results.items():
            if isinstance(merge, GitError):
                self.failures |= dict.fromkeys(pair, str(merge))
            else:
                merges[pair] = merge
        return merges


def _build_verdict(
    first: Footprint, second: Footprint, merges: Sequence[MergeResult]
) -> MergeVerdict:
    """Return the verdict on two sides with these footprints, from all their merges."""
    shared_files = first.shared_files(second)
    conflicts: set[str] = set()
    for merge in merges:
        if not merge.clean:
            # Git names no path for some conflicts, so the likeliest paths stand in.
            paths = merge.conflicts or first.contested_folders(second) or shared_files or ["."]
            conflicts.update(paths)
    drivers = {path for merge in merges for path in merge.needs_driver} - conflicts
    submodules = {path for merge in merges for path in merge.needs_submodule} - conflicts
    return MergeVerdict(
        files=sorted(shared_files | conflicts | drivers | submodules),
        conflicts=sorted(conflicts),
        needs_driver=sorted(drivers),
        needs_submodule=sorted(submodules),
    )
