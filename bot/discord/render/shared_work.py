"""The lines that status cards get from snapshots and the radar."""

from collections.abc import Sequence

from bot.discord.messages.markup import plain, timestamp
from bot.phrases import conflict_mark, short_list, why_conflicts_are_unknown
from bot.phrases import radar as phrases
from subagents.git.status import Status
from subagents.mirrors.status import MirrorStatus

_MOST_SHOWN = 8


def conflict_lines(status: Status, ref: str | None) -> list[str]:
    """Return a line that says what a branch or snapshot conflicts with, if anything."""
    words = conflict_mark(status, ref)
    return [f"🔴 {plain(words, 80)}"] if words else []


def unknown_conflicts_lines(status: Status) -> list[str]:
    """Return a line that warns of conflicts that were not checked, if any."""
    words = why_conflicts_are_unknown(status)
    return [f"-# {words} /radar"] if words else []


def shared_lines(status: MirrorStatus) -> list[str]:
    """Return the section of a mirror's card that lists teammates' snapshots."""
    lines = ["", "**Shared work**"] if status.shared else []
    for snapshot in status.shared[:_MOST_SHOWN]:
        branch = plain(snapshot.branch or "detached", 50)
        taken = timestamp(snapshot.taken_at)
        lines.append(f"**{plain(snapshot.name, 40)}** · {branch} · shared {taken}")
        lines.append(
            " · ".join(
                [plain(phrases.shared_work(snapshot), 120), *conflict_lines(status, snapshot.ref)]
            )
        )
    rest = status.shared[_MOST_SHOWN:]
    if rest:
        lines.append(f"Also {plain(short_list([snapshot.name for snapshot in rest], 10), 200)}")
    return lines


def sharers_line(statuses: Sequence[MirrorStatus]) -> list[str]:
    """Return a line that says who shares work in these mirrors, if anyone does."""
    words = phrases.sharers(statuses)
    return [f"👥 {plain(words, 250)}"] if words else []
