"""The grouping of many overlaps into a few groups, each about one branch."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from subagents.radar.results import Overlap, WorkLine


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
