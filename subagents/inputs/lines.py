"""Quotes one line of a file or a log, however long it is."""

import os
import re

from subagents.base.text import PIECE
from subagents.secrets.redaction import LONGEST_SECRET, REDACTED, Redactor

# This matches a line from inside a private key, which only its shape gives away.
_KEY_BODY = re.compile(r"(?<!\S)(?=\S*[a-z])(?=\S*[A-Z])[A-Za-z0-9+/]{60,76}={0,2}$")
# This much is read after a quote, so that a secret at its edge is still recognised.
_MARGIN = 400


def _search(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """Return the first match of a short pattern, searching a long line a piece at a time."""
    for start in range(0, len(line), PIECE):
        match = pattern.search(line, start, start + PIECE + _MARGIN)
        # A match in the margin may take the piece's end for the line's. The next piece has it too.
        if match and match.start() < start + PIECE:
            return match
    return None


def quote(line: str, redact: Redactor, width: int, focus: re.Pattern[str] | None = None) -> str:
    """Return `line` without secrets.

    Of a long line, return the `width` characters around the first match of `focus`.
    """
    match = _search(focus, line) if focus and len(line) > width else None
    return quote_match(line, redact, width, match)


def quote_match(line: str, redact: Redactor, width: int, match: re.Match[str] | None) -> str:
    """Return the `width` characters of `line` around `match`, or its first, without secrets."""
    start = _quote_start(match, width)
    # Only the text around the quote is redacted. A secret is known by its start, so enough is read
    # before the quote to hold the longest one.
    read_from = max(0, start - LONGEST_SECRET)
    read_to = start + width + 2 * _MARGIN
    redacted = _KEY_BODY.sub(REDACTED, redact(line[read_from:read_to]))
    is_whole_line = read_from == 0 and read_to >= len(line)
    if is_whole_line and len(redacted) <= width:
        return redacted

    def index_in_redacted(index: int) -> int:
        """Return where redaction has moved the character at `index` of the line."""
        up_to_index = redact(line[read_from:index])
        return len(os.path.commonprefix([up_to_index, redacted]))  # noqa: RUF071

    # A secret may be cut in two where the reading starts or stops, so those edges are never quoted.
    rest = redacted
    if read_to < len(line):
        rest = redacted[: index_in_redacted(read_to - _MARGIN)]
    rest = rest[index_in_redacted(start) :]
    before = "…" if start else ""
    after = "…" if len(rest) > width or read_to < len(line) else ""
    return before + rest[:width] + after


def _quote_start(match: re.Match[str] | None, width: int) -> int:
    """Return where a quote of `width` characters must start for `match` to be well inside it."""
    # A match that would end in the quote's last quarter, or beyond, is put a quarter in.
    if match and match.end() > width * 3 // 4:
        return max(0, match.start() - width // 4)
    return 0
