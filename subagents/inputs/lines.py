"""Quotes one line of a file or a log, however long it is."""

import re

from subagents.base.text import PIECE
from subagents.secrets.redaction import REDACTED, Redactor

# This matches a line from inside a private key, which only its shape gives away.
_KEY_BODY = re.compile(r"(?<!\S)(?=\S*[a-z])(?=\S*[A-Z])[A-Za-z0-9+/]{60,76}={0,2}$")
# This much is read on both sides of a quote, so that a secret at its edge is still recognised.
_MARGIN = 400


def search(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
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

    def start_in(text: str) -> int:
        """Return where the quote must start for the match of `focus` to be well inside it."""
        if focus is None or len(text) <= width:
            return 0
        match = search(focus, text)
        # A match that would end in the quote's last quarter, or beyond, is put a quarter in.
        if match and match.end() > width * 3 // 4:
            return match.start() - width // 4
        return 0

    # Only the text around the quote is redacted. That moves the match, so it is then found again.
    skipped = max(0, start_in(line) - _MARGIN)
    redacted = _KEY_BODY.sub(REDACTED, redact(line[skipped : skipped + width + 2 * _MARGIN]))
    start = max(0, start_in(redacted))
    before = "…" if skipped or start else ""
    after = "…" if len(redacted) > start + width else ""
    return before + redacted[start : start + width] + after
