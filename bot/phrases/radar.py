"""The words that both front ends use for the radar. Plain text, not yet escaped."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bot.phrases import some
from subagents.base.text import count, one_line
from subagents.git.snapshots import Snapshot
from subagents.mirrors.status import MirrorStatus
from subagents.radar.groups import OverlapGroup, grouped
from subagents.radar.results import Unchecked

if TYPE_CHECKING:
    from subagents.radar.report import RadarReport


def headline(report: RadarReport) -> str:
    """It starts with "No conflicts" only if something was compared, and nothing was left out."""
    if not (report.compared or report.conflicts):
        return "Nothing could be checked" if report.unchecked else "Nothing to compare"
    by_bots = Counter(overlap.bots for overlap in report.conflicts)
    parts = [count(by_bots[0], "conflict")] if by_bots[0] else []
    if by_bots[1]:
        number = f"{by_bots[1]:,}" if parts else count(by_bots[1], "conflict")
        parts.append(f"{number} with bots' branches")
    has_found_some = bool(parts)
    if report.unchecked:
        parts.append(f"{len(report.unchecked):,} not checked")
    if not has_found_some:
        none = "the rest has no conflicts" if report.unchecked else "No conflicts"
        parts.append(f"{none} except among bots" if report.conflicts else none)
    if report.clean:
        parts.append(clean_overlaps(report))
    return " · ".join(parts)


def clean_overlaps(report: RadarReport) -> str:
    return count(len(report.clean), "clean overlap") if report.clean else "No clean overlaps"


def coverage(report: RadarReport) -> str:
    where = (
        report.repos[0]
        if len(report.repos) == 1
        else count(len(report.repos), "repository", "repositories")
    )
    if not report.compared:
        is_idle = report.repos and not report.unchecked
        return f"No branch or snapshot is in progress in {where}." if is_idle else ""
    lines = count(report.compared, "branch or snapshot", "branches and snapshots")
    among_bots = sum(overlap.is_among_bots for overlap in report.conflicts)
    left_out = f" Not listed: {count(among_bots, 'conflict')} among bots." if among_bots else ""
    return f"Compared {lines} in {where}.{left_out}"


def kind_of(group: OverlapGroup) -> str:
    return "Conflicts" if group.are_conflicts else "Overlaps"


def bots_branches(group: OverlapGroup, most: int = 3) -> str:
    """`10 branches of dependabot[bot]: package.json`."""
    authors = some(sorted({line.author for line in group.bots}), 2)
    files = sorted({path for paths in group.bots.values() for path in paths})
    return f"{count(len(group.bots), 'branch', 'branches')} of {authors}: {some(files, most)}"


def unchecked(one: Unchecked) -> str:
    what = f"{one.name} in {one.repo}" if one.ref else one.repo
    files = f" ({some(one.files)})" if one.files else ""
    return f"Not checked: {what}: {one.reason}{files}"


def unseen(report: RadarReport, most: int) -> list[str]:
    """Whose machines the radar cannot see, a line for each reason."""
    people: dict[str, dict[str, None]] = defaultdict(dict)
    for one in report.unseen:
        people[one.reason][one.person] = None
    return [
        f"Cannot see all the work of {some(list(names), most)}: {reason}"
        for reason, names in people.items()
    ]


def whole_report(report: RadarReport, *, with_clean: bool) -> list[str]:
    lines = [headline(report)]
    for group in grouped(report.overlaps if with_clean else report.conflicts):
        line = group.line
        lines.append(f"{kind_of(group)} with {line.name} ({line.about}) in {group.repo}")
        for other, files in group.people.items():
            lines.append(f"  {other.name} ({other.about}): {some(files, 10)}")
        lines += [f"  {bots_branches(group, 10)}"] if group.bots else []
    notes = [*map(unchecked, report.unchecked), *unseen(report, 50), coverage(report)]
    return [one_line(line) for line in (*lines, "", *filter(None, notes))]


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
