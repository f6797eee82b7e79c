"""The words that both front ends use for the radar. Plain text, not yet escaped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bot.phrases import some
from subagents.base.text import count, one_line
from subagents.git.snapshots import Snapshot
from subagents.mirrors.status import MirrorStatus
from subagents.team.radar.results import Line, Overlap, Unchecked

if TYPE_CHECKING:
    from subagents.team.radar.report import RadarReport


def headline(report: RadarReport) -> str:
    if not report.repos:
        return "Nothing could be checked"
    conflicts = len(report.conflicts)
    overlaps = len(report.overlaps) - conflicts
    verdict = count(conflicts, "conflict") if conflicts else "No conflicts"
    if report.unchecked and not conflicts:
        verdict = "No conflicts in what could be checked"
    parts = [verdict, *([count(overlaps, "clean overlap")] if overlaps else ())]
    return " · ".join(parts)


def coverage(report: RadarReport) -> str:
    where = (
        report.repos[0]
        if len(report.repos) == 1
        else count(len(report.repos), "repository", "repositories")
    )
    lines = count(report.compared, "branch or snapshot", "branches and snapshots")
    return f"Compared {lines} in {where}."


def about(line: Line) -> str:
    """What follows a side's name."""
    if line.kind == "snapshot":
        return f"unpushed, on {line.branch or 'a detached HEAD'}"
    return "default branch" if line.kind == "default" else f"by {line.author}"


def unchecked(one: Unchecked) -> str:
    what = f"{one.name} in {one.repo}" if one.ref else one.repo
    return f"Not checked: {what}: {one.reason}"


def unseen(report: RadarReport, most: int) -> list[str]:
    """Whose machines the radar cannot see, a line for each reason."""
    people: dict[str, dict[str, None]] = defaultdict(dict)
    for one in report.unseen:
        people[one.reason][one.person] = None
    return [
        f"Cannot see all the work of {some(list(names), most)}: {reason}"
        for reason, names in people.items()
    ]


def paths(overlap: Overlap) -> list[tuple[str, Sequence[str]]]:
    """The files in conflict and the others, each under its heading."""
    mergeable = sorted(set(overlap.files) - set(overlap.conflicts))
    kinds = (("Git cannot merge", overlap.conflicts), ("Both touch", mergeable))
    return [(kind, names) for kind, names in kinds if names]


def whole_report(report: RadarReport) -> list[str]:
    lines = [headline(report)]
    for overlap in report.overlaps:
        sides = " and ".join(f"{side.name} ({about(side)})" for side in overlap.sides)
        lines.append(f"{'Conflict' if overlap.conflicts else 'Overlap'} in {overlap.repo}: {sides}")
        lines += (f"  {kind}: {some(names, 10)}" for kind, names in paths(overlap))
    lines += ["", *map(unchecked, report.unchecked), *unseen(report, 50), coverage(report)]
    return [one_line(line) for line in lines]


def sharers(statuses: Sequence[MirrorStatus]) -> str:
    """`Shared work: api (Left, Right), web (Left)`, or nothing."""
    places = [
        f"{status.name} ({some(list(dict.fromkeys(one.name for one in status.shared)))})"
        for status in statuses
        if status.shared
    ]
    return f"Shared work: {some(places, 5)}" if places else ""


def shared_work(snapshot: Snapshot) -> str:
    """`2 files: a.py, b.py · 1 unpushed commit`."""
    files = snapshot.files
    parts = (
        f"{count(len(files), 'file')}: {some(files)}" if files else "nothing unpushed",
        count(snapshot.unpushed, "unpushed commit") if snapshot.unpushed else "",
        f"{snapshot.left_out:,} left out" if snapshot.left_out else "",
    )
    return " · ".join(filter(None, parts))
