"""The words that both front ends use for the radar. Plain text, not yet escaped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bot.phrases import short_list
from subagents.base.text import count, one_line
from subagents.git.snapshots import Snapshot
from subagents.mirrors.status import MirrorStatus
from subagents.radar.groups import OverlapGroup, group_overlaps
from subagents.radar.results import CrowdedFile, UncheckedWork

if TYPE_CHECKING:
    from subagents.radar.report import RadarReport

_MOST_AUTHORS_LISTED = 2
_MOST_REPOSITORIES_LISTED = 5
# The whole report lists more than a message does.
_MOST_FILES_IN_REPORT = 10
_MOST_PEOPLE_IN_REPORT = 50


def headline(report: RadarReport) -> str:
    """Return the first line of a radar report.

    It starts with "No conflicts" only if something was compared, and nothing was left out.
    """
    if not (report.compared or report.conflicts):
        return "Nothing could be checked" if report.unchecked else "Nothing to compare"
    # `bots` is how many of a conflict's two sides belong to a bot.
    among_people = sum(overlap.bots == 0 for overlap in report.listed_conflicts)
    with_bots = sum(overlap.bots == 1 for overlap in report.listed_conflicts)
    has_crowded_conflicts = any(overlap.crowded for overlap in report.conflicts)
    parts = []
    if among_people:
        parts.append(count(among_people, "conflict"))
    if with_bots:
        number = f"{with_bots:,}" if among_people else count(with_bots, "conflict")
        parts.append(f"{number} with bots' branches")
    if has_crowded_conflicts:
        start = "more" if parts else "Conflicts"
        parts.append(f"{start} where many branches change one file")
    if report.unchecked:
        parts.append(f"{len(report.unchecked):,} not checked")
    if not (among_people or with_bots or has_crowded_conflicts):
        all_clear = "the rest has no conflicts" if report.unchecked else "No conflicts"
        parts.append(f"{all_clear} except among bots" if report.conflicts else all_clear)
    if report.clean:
        parts.append(clean_overlaps(report))
    return " · ".join(parts)


def clean_overlaps(report: RadarReport) -> str:
    """Count the pairs that touch the same files and that git can still merge."""
    return count(len(report.clean), "clean overlap") if report.clean else "No clean overlaps"


def coverage(report: RadarReport) -> str:
    """Say how many branches and snapshots the radar compared, and in which repositories."""
    if len(report.repos) == 1:
        where = report.repos[0]
    else:
        where = count(len(report.repos), "repository", "repositories")
    if not report.compared:
        is_idle = report.repos and not report.unchecked
        return f"No branch or snapshot is in progress in {where}." if is_idle else ""
    compared = count(report.compared, "branch or snapshot", "branches and snapshots")
    among_bots = sum(overlap.is_among_bots for overlap in report.listed_conflicts)
    left_out = f" Not listed: {count(among_bots, 'conflict')} among bots." if among_bots else ""
    return f"Compared {compared} in {where}.{left_out}"


def kind_of(group: OverlapGroup) -> str:
    return "Conflicts" if group.are_conflicts else "Overlaps"


def bots_branches(group: OverlapGroup, most: int = 3) -> str:
    """Sum up a group's bots, with up to `most` files: `10 branches of dependabot[bot]: a.json`."""
    authors = short_list(sorted({line.author for line in group.bots}), _MOST_AUTHORS_LISTED)
    files = sorted({path for paths in group.bots.values() for path in paths})
    return f"{count(len(group.bots), 'branch', 'branches')} of {authors}: {short_list(files, most)}"


def unchecked(skipped: UncheckedWork) -> str:
    """Say which repository, branch or file the radar could not check, and why."""
    if isinstance(skipped, CrowdedFile):
        return f"Partly checked: {skipped.name} in {skipped.repo}: {skipped.reason}"
    subject = f"{skipped.name} in {skipped.repo}" if skipped.ref else skipped.repo
    files = f" ({short_list(skipped.files)})" if skipped.files else ""
    return f"Not checked: {subject}: {skipped.reason}{files}"


def unseen(report: RadarReport, most: int) -> list[str]:
    """Say whose work the radar cannot see: a line for each reason, with `most` names."""
    # Each inner dict serves as a set that keeps its order.
    people_by_reason: dict[str, dict[str, None]] = defaultdict(dict)
    for blind_spot in report.unseen:
        people_by_reason[blind_spot.reason][blind_spot.person] = None
    return [
        f"Cannot see all the work of {short_list(list(names), most)}: {reason}"
        for reason, names in people_by_reason.items()
    ]


def whole_report(report: RadarReport, *, with_clean: bool) -> list[str]:
    """Return a radar report as lines of plain text, with clean overlaps if wanted."""
    lines = [headline(report)]
    overlaps = report.listed_conflicts
    if with_clean:
        overlaps += report.clean
    for group in group_overlaps(overlaps):
        line = group.line
        lines.append(f"{kind_of(group)} with {line.name} ({line.about}) in {group.repo}")
        for other, files in group.people.items():
            lines.append(
                f"  {other.name} ({other.about}): {short_list(files, _MOST_FILES_IN_REPORT)}"
            )
        if group.bots:
            lines.append(f"  {bots_branches(group, _MOST_FILES_IN_REPORT)}")
    notes = [
        *map(unchecked, report.unchecked),
        *unseen(report, _MOST_PEOPLE_IN_REPORT),
        coverage(report),
    ]
    return [one_line(line) for line in (*lines, "", *filter(None, notes))]


def sharers(statuses: Sequence[MirrorStatus]) -> str:
    """Say who shares work where, as in `Shared work: api (Left, Right)`, or return ""."""
    places = []
    for status in statuses:
        if status.shared:
            people = list(dict.fromkeys(snapshot.name for snapshot in status.shared))
            places.append(f"{status.name} ({short_list(people)})")
    return f"Shared work: {short_list(places, _MOST_REPOSITORIES_LISTED)}" if places else ""


def shared_work(snapshot: Snapshot) -> str:
    """Describe a teammate's snapshot: `2 files: a.py, b.py · 1 unpushed commit`."""
    files = snapshot.files
    parts = [f"{count(len(files), 'file')}: {short_list(files)}" if files else "nothing unpushed"]
    if snapshot.unpushed:
        parts.append(count(snapshot.unpushed, "unpushed commit"))
    if snapshot.left_out:
        parts.append(f"{count(snapshot.left_out, 'file')} left out")
    return " · ".join(parts)
