"""What the status of a checkout and of a mirror share, and a checkout's card."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from typer import style

from bot import phrases
from subagents.base.text import one_line
from subagents.git.status import RepositoryState, Status

_COLOURS: dict[RepositoryState, str] = {
    "blocked": "red",
    "changed": "yellow",
    "error": "magenta",
    "clean": "green",
}
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    units = (f"{int(seconds // size)}{unit} ago" for unit, size in _UNITS if seconds >= size)
    return next(units, "just now")


def summary(
    statuses: Sequence[Status],
    troubles: Callable[[Status], str] = phrases.troubles,
    overview: Callable[[Sequence[Status]], str] = phrases.overview,
) -> list[str]:
    lines = [style(overview(statuses), bold=True)]
    for status in statuses:
        if status.error:
            lines.append(f"{coloured_name(status)}: unreadable: {one_line(status.error)}")
        elif status.state != "clean":
            place = one_line(phrases.place(status))
            lines.append(f"{coloured_name(status)} ({place}): {one_line(troubles(status))}")
    clean = [one_line(status.name) for status in statuses if status.state == "clean"]
    if clean:
        lines.append(f"{style(f'{len(clean):,} clean', fg='green')}: {', '.join(clean)}")
    return lines


def checkout_card(status: Status) -> list[str]:
    if status.error:
        return [f"{coloured_name(status)} · unreadable", one_line(status.error)]
    distance = phrases.distance(status)
    if status.upstream:
        distance += (
            f" · fetched {age(status.fetched_at)}" if status.fetched_at else " · fetch time unknown"
        )
    mark = one_line(phrases.conflict_mark(status, status.branch))
    facts = (distance, phrases.changes(status), *phrases.changed_paths(status), *status.notes)
    return [
        f"{coloured_name(status)} · {one_line(phrases.place(status))} · {phrases.verdict(status)}",
        *([style(mark, fg="red")] if mark else []),
        *(one_line(fact) for fact in facts if fact),
        *unmarked(status),
        "",
        *commit_lines(status),
    ]


def unmarked(status: Status) -> list[str]:
    words = phrases.unmarked(status)
    return [f"{words} gofer radar"] if words else []


def commit_lines(status: Status) -> list[str]:
    return [
        one_line(f"{commit.sha[:7]} {commit.subject} · {commit.author} · {age(commit.date)}")
        for commit in status.commits
    ] or ["No commits yet"]


def coloured_name(status: Status) -> str:
    return style(one_line(status.name), fg=_COLOURS[status.state], bold=True)
