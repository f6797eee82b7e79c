"""The words that both front ends use for an undo."""

from subagents.base.text import count
from subagents.undo.restore import UndoResult

_MOST_LISTED = 20


def undo_lines(undo: UndoResult) -> list[str]:
    """The answer first. The lines hold file names as they are."""
    done = count(len(undo.files), "file")
    heading = f"Put back {done}" if undo.is_done else f"This would put back {done}"
    left = f"; {len(undo.left):,} not put back" if undo.left else ""
    lines = [
        *(f"Left {path}: {reason}" for path, reason in undo.left.items()),
        *(f"{name}: its branch, commit and staged changes" for name in undo.checkouts),
        *undo.refs,
        *undo.files,
    ]
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if lines[_MOST_LISTED:] else []
    return [f"{heading}{left}.", *lines[:_MOST_LISTED], *more]
