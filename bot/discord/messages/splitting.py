"""Cutting markup into messages at places where a reader does not mind."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.discord.messages.markup import MAX_CONTENT, size
from bot.discord.messages.prose import LONGEST_SPAN

_CLOSING_FENCE = "\n```"
# The characters that it takes to reopen a code block with its language, and to close it again.
_FENCE_OVERHEAD = 30
# An escape, a span of inline code, a link in angle brackets, or else any one character.
_UNBREAKABLE = rf"\\.|`[^`]{{1,{LONGEST_SPAN}}}`|<[^\s<>]{{1,{LONGEST_SPAN}}}>|."


class _MessageLine(NamedTuple):
    """A line of the message that is being filled."""

    text: str
    # The fence, such as "```py", of the code block that is still open after this line, or "".
    open_fence: str


def split_markup(markup: str, limit: int = MAX_CONTENT) -> list[str]:
    """Split markup into messages of at most `limit`, which must be 700 or more.

    A code block that is cut is closed in one message and reopened in the next.
    """
    messages: list[str] = []
    pending: list[_MessageLine] = []
    pending_size = 0
    open_fence = ""
    for source_line in markup.split("\n"):
        if source_line.startswith("```"):
            open_fence = "" if open_fence else source_line
        size_limit = limit - len(_CLOSING_FENCE) if open_fence else limit
        for text in _wrap(source_line, limit - _FENCE_OVERHEAD):
            while pending and pending_size + size(text) > size_limit:
                message, pending = _cut_off_message(pending)
                messages.append(message)
                pending_size = sum(size(line.text) + 1 for line in pending)
            pending.append(_MessageLine(text, open_fence))
            pending_size += size(text) + 1
    messages.append(_join_lines(pending))
    return [message for message in messages if message.strip()]


def _cut_off_message(lines: list[_MessageLine]) -> tuple[str, list[_MessageLine]]:
    """Return a finished message from the first of `lines`, and the lines that start the next."""
    cut = _best_cut(lines)
    message = _join_lines(lines[:cut])
    open_fence = lines[cut - 1].open_fence
    if not open_fence:
        return message, lines[cut:]
    return message + _CLOSING_FENCE, [_MessageLine(open_fence, open_fence), *lines[cut:]]


def _join_lines(lines: list[_MessageLine]) -> str:
    return "\n".join(line.text for line in lines).strip("\n")


def _best_cut(lines: list[_MessageLine]) -> int:
    """Return the index of the line that should start the next message.

    The cut is after the last paragraph or before the last code block, unless that would waste
    half a message.
    """
    moved_size = 0
    for index in range(len(lines) - 1, 0, -1):
        text = lines[index].text
        moved_size += size(text) + 1
        if moved_size > MAX_CONTENT // 2:
            break
        is_in_code = bool(lines[index - 1].open_fence)
        if not is_in_code and (not text or text.startswith("```")):
            return index
    return len(lines)


def _wrap(line: str, limit: int) -> Iterator[str]:
    """Yield a line in pieces of at most `limit`, cut after a space where possible.

    An escape, a span of inline code and a link are never cut.
    """
    if size(line) <= limit:
        yield line
        return
    start = 0
    after_space = 0
    piece_size = 0
    for atom in re.finditer(_UNBREAKABLE, line):
        piece_size += size(atom[0])
        while piece_size > limit:
            cut = after_space if after_space > start else atom.start()
            yield line[start:cut]
            start = cut
            piece_size = size(line[cut : atom.end()])
        if atom[0] == " ":
            after_space = atom.end()
    yield line[start:]
