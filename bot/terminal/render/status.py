"""`gofer gitstatus` as text: a card for one repository, a summary for many."""

from datetime import UTC, datetime

from typer import style

from bot import phrases
from subagents.git.status import State, Status
from subagents.tasks.git_status import StatusReport
from subagents.text import one_line

_COLOURS: dict[State, str] = {
    "blocked": "red",
    "changed": "yellow",
    "error": "magenta",
    "clean": "green",
}
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))


def render_status(report: StatusReport) -> str:
    return "\n".join(_card(report.repos[0]) if len(report.repos) == 1 else _summary(report))


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    units = (f"{int(seconds // size)}{unit} ago" for unit, size in _UNITS if seconds >= size)
    return next(units, "just now")


def _summary(report: StatusReport) -> list[str]:
    lines = [style(phrases.overview(report.repos), bold=True)]
    for status in phrases.by_urgency(report.repos):
        if status.error:
            lines.append(f"{_name(status)}: unreadable: {one_line(status.error)}")
        elif status.state != "clean":
            place = one_line(phrases.place(status))
            lines.append(f"{_name(status)} ({place}): {phrases.troubles(status)}")
    if clean := [one_line(status.name) for status in report.repos if status.state == "clean"]:
        lines.append(f"{style(f'{len(clean):,} clean', fg='green')}: {', '.join(clean)}")
    return lines


def _card(status: Status) -> list[str]:
    if status.error:
        return [f"{_name(status)} · unreadable", one_line(status.error)]
    distance = phrases.distance(status)
    if status.upstream:
        distance += (
            f" · fetched {age(status.fetched_at)}" if status.fetched_at else " · fetch time unknown"
        )
    facts = (distance, phrases.changes(status), *status.notes)
    commits = [
        one_line(f"{commit.sha[:7]} {commit.subject} · {commit.author} · {age(commit.date)}")
        for commit in status.commits
    ]
    return [
        f"{_name(status)} · {one_line(phrases.place(status))} · {phrases.verdict(status)}",
        *(one_line(fact) for fact in facts if fact),
        "",
        *(commits or ["No commits yet"]),
    ]


def _name(status: Status) -> str:
    return style(one_line(status.name), fg=_COLOURS[status.state], bold=True)
