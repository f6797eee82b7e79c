"""Cutting markup into messages at places where a reader does not mind."""

import re
from collections.abc import Iterator

from bot.discord.messages.markup import MAX_CONTENT, size
from bot.discord.messages.prose import LONGEST_SPAN

_CLOSE = "\n```"
# Room for a fence that is reopened with its language, and closed again.
_FENCE_ROOM = 30
_WHOLE = rf"\\.|`[^`]{{1,{LONGEST_SPAN}}}`|<[^\s<>]{{1,{LONGEST_SPAN}}}>|."


def split_markup(markup: str, limit: int = MAX_CONTENT) -> list[str]:
    """Messages of at most `limit` (700 or more). A cut code block is closed and reopened."""
    messages: list[str] = []
    # Each line of the message so far, with the fence that is open after it.
    held: list[tuple[str, str]] = []
    used = 0
    fence = ""
    for whole_line in markup.split("\n"):
        if whole_line.startswith("```"):
            fence = "" if fence else whole_line
        for line in _wrap(whole_line, limit - _FENCE_ROOM):
            while held and used + size(line) + (len(_CLOSE) if fence else 0) > limit:
                cut = _best_cut(held)
                still_open = held[cut - 1][1]
                messages.append(_joined(held[:cut]) + (_CLOSE if still_open else ""))
                held = ([(still_open, still_open)] if still_open else []) + held[cut:]
                used = sum(size(text) + 1 for text, _ in held)
            held.append((line, fence))
            used += size(line) + 1
    return [message for message in (*messages, _joined(held)) if message.strip()]


def _joined(lines: list[tuple[str, str]]) -> str:
    return "\n".join(text for text, _ in lines).strip("\n")


def _best_cut(held: list[tuple[str, str]]) -> int:
    """After the last paragraph or before the last code block, unless that wastes half a message."""
    moved = 0
    for index in range(len(held) - 1, 0, -1):
        text, _ = held[index]
        moved += size(text) + 1
        if moved > MAX_CONTENT // 2:
            break
        if not held[index - 1][1] and (not text or text.startswith("```")):
            return index
    return len(held)


def _wrap(line: str, limit: int) -> Iterator[str]:
    """A long line in pieces, cut after a space where possible and never inside a span."""
    if size(line) <= limit:
        yield line
        return
    start = after_space = 0
    used = 0
    for atom in re.finditer(_WHOLE, line):
        used += size(atom[0])
        while used > limit:
            cut = after_space if after_space > start else atom.start()
            yield line[start:cut]
            start = cut
            used = size(line[cut : atom.end()])
        if atom[0] == " ":
            after_space = atom.end()
    yield line[start:]
