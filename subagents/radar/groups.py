"""Many overlaps as a few groups, each about one branch."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from subagents.radar.results import Line, Overlap


@dataclass
class OverlapGroup:
    repo: str
    line: Line
    are_conflicts: bool
    # The other sides, each with the files in conflict, or else with those that both touch.
    people: dict[Line, tuple[str, ...]] = field(default_factory=dict)
    bots: dict[Line, tuple[str, ...]] = field(default_factory=dict)


def grouped(overlaps: Iterable[Overlap]) -> list[OverlapGroup]:
    """Default branches first, then the busiest. Bots settle their own, so those are left out."""
    wanted = [overlap for overlap in overlaps if not overlap.is_among_bots]
    busy = Counter((one.repo, side) for one in wanted if not one.bots for side in one.sides)
    groups: dict[tuple[str, Line, bool], OverlapGroup] = {}
    for one in wanted:
        line, other = sorted(
            one.sides,
            key=lambda side: (side.kind != "default", side.is_bots, -busy[one.repo, side]),
        )
        key = (one.repo, line, bool(one.conflicts))
        group = groups.setdefault(key, OverlapGroup(*key))
        (group.bots if other.is_bots else group.people)[other] = one.conflicts or one.files
    return sorted(
        groups.values(),
        key=lambda one: (not one.are_conflicts, one.line.kind != "default", -len(one.people)),
    )
