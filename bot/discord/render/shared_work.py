"""The lines that status cards get from snapshots and the radar."""

from collections.abc import Sequence

from bot.discord.messages.markup import plain, timestamp
from bot.phrases import conflict_mark, some
from bot.phrases import radar as phrases
from bot.phrases import unmarked as why_unmarked
from subagents.git.status import Status
from subagents.mirrors.status import MirrorStatus

_MOST_SHOWN = 8


def mark(status: Status, ref: str | None) -> list[str]:
    """What the branch or snapshot conflicts with, if anything."""
    words = conflict_mark(status, ref)
    return [f"🔴 {plain(words, 80)}"] if words else []


def unmarked(status: Status) -> list[str]:
    words = why_unmarked(status)
    return [f"-# {words} /radar"] if words else []


def shared_lines(status: MirrorStatus) -> list[str]:
    lines = ["", "**Shared work**"] if status.shared else []
    for one in status.shared[:_MOST_SHOWN]:
        branch = plain(one.branch or "detached", 50)
        lines.append(f"**{plain(one.name, 40)}** · {branch} · shared {timestamp(one.taken_at)}")
        lines.append(" · ".join([plain(phrases.shared_work(one), 120), *mark(status, one.ref)]))
    rest = status.shared[_MOST_SHOWN:]
    if rest:
        lines.append(f"Also {plain(some([one.name for one in rest], 10), 200)}")
    return lines


def sharers_line(statuses: Sequence[MirrorStatus]) -> list[str]:
    words = phrases.sharers(statuses)
    return [f"👥 {plain(words, 250)}"] if words else []
