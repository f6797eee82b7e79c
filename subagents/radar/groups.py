"""The grouping of many overlaps into a few groups, each about one branch or one file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from subagents.radar.results import Overlap, WorkLine
from subagents.radar.verdicts import MergeVerdict

# With more versions of one file than this, there are too many pairs to merge or to read about.
MOST_VERSIONS = 40
# Where most pairs merge, the few conflicts are worth finding, among up to this many lines.
MOST_LINES_IF_MERGEABLE = 100


@dataclass(frozen=True)
class FileGroups:
    """The lines of work that change each crowded file, such as a changelog.

    Two lines that meet only in such files are merged only if they are in the sample.
    """

    refs_by_path: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def sample(self) -> set[frozenset[str]]:
        """Return the pairs of refs that are tried anyway: each line with the next by name."""
        return {
            frozenset(pair)
            for refs in self.refs_by_path.values()
            for pair in pairwise(sorted(refs))
        }

    def without_mergeable_files(
        self, verdicts: Mapping[tuple[WorkLine, WorkLine], MergeVerdict]
    ) -> "FileGroups":
        """Leave out the files that merge in most tried pairs, unless they have too many lines."""
        kept = {}
        for path, refs in self.refs_by_path.items():
            are_conflicts = [
                path in verdict.conflicts
                for (line, other), verdict in verdicts.items()
                if line.ref in refs and other.ref in refs
            ]
            mostly_conflicts = are_conflicts.count(True) > are_conflicts.count(False)
            if mostly_conflicts or len(refs) > MOST_LINES_IF_MERGEABLE:
                kept[path] = refs
        return FileGroups(kept)

    def shared_by(self, ref: str, other_ref: str) -> set[str]:
        """Return the crowded files that both lines change."""
        return {
            path for path, refs in self.refs_by_path.items() if ref in refs and other_ref in refs
        }


def group_by_crowded_file(files_by_ref: Mapping[str, Mapping[str, str]]) -> FileGroups:
    """Return the groups for lines that hold these objects at the paths that they change.

    Versions are counted and not lines, since many lines may inherit one change from a base branch.
    """
    refs: dict[str, set[str]] = defaultdict(set)
    versions: dict[str, set[str]] = defaultdict(set)
    for ref, files in files_by_ref.items():
        for path, object_id in files.items():
            refs[path].add(ref)
            # A file that the default branch has moved has no known object at its new path.
            versions[path].add(object_id or ref)
    crowded = sorted(path for path in versions if len(versions[path]) > MOST_VERSIONS)
    return FileGroups({path: frozenset(refs[path]) for path in crowded})


@dataclass
class OverlapGroup:
    """One line of work, with the others that it conflicts with or else merely overlaps."""

    repo: str
    line: WorkLine
    are_conflicts: bool
    # The other sides, each with the files in conflict, or else with those that both touch.
    people: dict[WorkLine, tuple[str, ...]] = field(default_factory=dict)
    bots: dict[WorkLine, tuple[str, ...]] = field(default_factory=dict)


def group_overlaps(overlaps: Iterable[Overlap]) -> list[OverlapGroup]:
    """Group the overlaps by line: conflicts first, then default branches, then the busiest.

    Bots settle the overlaps among themselves, so those are left out.
    """
    shown = [overlap for overlap in overlaps if not overlap.is_among_bots]
    overlap_counts: Counter[tuple[str, WorkLine]] = Counter()
    for overlap in shown:
        if not overlap.bots:
            overlap_counts.update((overlap.repo, side) for side in overlap.sides)

    def rank_as_heading(repo: str, line: WorkLine) -> tuple[bool, bool, int]:
        """Return a sort key: the default branch first, then people's lines, then the busiest."""
        return line.kind != "default", line.is_by_bot, -overlap_counts[repo, line]

    groups: dict[tuple[str, WorkLine, bool], OverlapGroup] = {}
    for overlap in shown:
        line, other = sorted(overlap.sides, key=partial(rank_as_heading, overlap.repo))
        are_conflicts = bool(overlap.conflicts)
        key = (overlap.repo, line, are_conflicts)
        group = groups.setdefault(key, OverlapGroup(overlap.repo, line, are_conflicts))
        others = group.bots if other.is_by_bot else group.people
        others[other] = overlap.conflicts or overlap.files
    return sorted(groups.values(), key=_rank_group)


def _rank_group(group: OverlapGroup) -> tuple[bool, bool, int]:
    """Return a sort key: conflicts first, then default branches, then the most people's lines."""
    return not group.are_conflicts, group.line.kind != "default", -len(group.people)
