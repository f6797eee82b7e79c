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
_SECONDS_PER_UNIT = {"y": 365 * 86400, "d": 86400, "h": 3600, "m": 60}


def age(moment: datetime) -> str:
    """Say how long ago a moment was, in its largest unit: `3h ago`."""
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= unit_seconds:
            return f"{int(seconds // unit_seconds)}{unit} ago"
    return "just now"


def summary_lines(
    statuses: Sequence[Status],
    attention_reasons: Callable[[Status], str] = phrases.attention_reasons,
    overview: Callable[[Sequence[Status]], str] = phrases.overview,
) -> list[str]:
    """Return a heading, a line for each repository that needs attention, and the clean ones.

    `overview` words the heading, and `attention_reasons` a repository's line. The versions for
    mirrors are passed in, so that a workspace without mirrors does not import them.
    """
    lines = [style(overview(statuses), bold=True)]
    for status in statuses:
        name = coloured_name(status)
        if status.error:
            lines.append(f"{name}: unreadable: {one_line(status.error)}")
        elif status.state != "clean":
            branch = one_line(phrases.branch_or_detached(status))
            lines.append(f"{name} ({branch}): {one_line(attention_reasons(status))}")
    clean = [one_line(status.name) for status in statuses if status.state == "clean"]
    if clean:
        heading = style(f"{len(clean):,} clean", fg="green")
        lines.append(f"{heading}: {', '.join(clean)}")
    return lines


def checkout_card(status: Status) -> list[str]:
    """Return the lines of a checkout's card: its branch, its changes and its last commits."""
    name = coloured_name(status)
    if status.error:
        return [f"{name} · unreadable", one_line(status.error)]
    branch = one_line(phrases.branch_or_detached(status))
    lines = [f"{name} · {branch} · {phrases.state_in_words(status)}"]
    conflicts = phrases.conflict_mark(status, status.branch)
    if conflicts:
        lines.append(style(one_line(conflicts), fg="red"))
    distance = phrases.upstream_distance(status)
    if status.upstream and status.fetched_at:
        distance += f" · fetched {age(status.fetched_at)}"
    elif status.upstream:
        distance += " · fetch time unknown"
    facts = (distance, phrases.change_counts(status), *phrases.changed_paths(status), *status.notes)
    lines += [one_line(fact) for fact in facts if fact]
    return [*lines, *unknown_conflicts_lines(status), "", *commit_lines(status)]


def unknown_conflicts_lines(status: Status) -> list[str]:
    """Return a line that warns of conflicts that were not checked, if any."""
    words = phrases.why_conflicts_are_unknown(status)
    return [f"{words} gofer radar"] if words else []


def commit_lines(status: Status) -> list[str]:
    if not status.commits:
        return ["No commits yet"]
    return [
        one_line(f"{commit.sha[:7]} {commit.subject} · {commit.author} · {age(commit.date)}")
        for commit in status.commits
    ]


def coloured_name(status: Status) -> str:
    return style(one_line(status.name), fg=_COLOURS[status.state], bold=True)
