"""Quoting one line of a file or a log."""

import re

from subagents.base.text import PIECE
from subagents.secrets.redaction import REDACTED, Redactor

# Without the line that begins the key, only its shape can tell.
_KEY_BODY = re.compile(r"(?<!\S)(?=\S*[a-z])(?=\S*[A-Z])[A-Za-z0-9+/]{60,76}={0,2}$")
# Read on both sides of a quote, so that a secret at its edge is still recognised.
_MARGIN = 400


def search(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """The first match of a short pattern, looked for a piece at a time."""
    for start in range(0, len(line), PIECE):
        found = pattern.search(line, start, start + PIECE + _MARGIN)
        # One in the margin may take the piece's end for the line's, and the next piece has it.
        if found and found.start() < start + PIECE:
            return found
    return None


def quote(line: str, redact: Redactor, width: int, focus: re.Pattern[str] | None = None) -> str:
    """`line` without secrets. Of a long one, the `width` characters where `focus` first matches."""

    def start_in(text: str) -> int:
        found = search(focus, text) if focus and len(text) > width else None
        return found.start() - width // 4 if found and found.end() > width * 3 // 4 else 0

    skipped = max(0, start_in(line) - _MARGIN)
    clean = _KEY_BODY.sub(REDACTED, redact(line[skipped : skipped + width + 2 * _MARGIN]))
    start = max(0, start_in(clean))
    before = "…" if skipped or start else ""
    return before + clean[start : start + width] + ("…" if clean[start + width :] else "")
