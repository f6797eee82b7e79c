"""The words that both front ends use for an undo."""

from subagents.base.text import count
from subagents.undo.restore import UndoResult

_MOST_LISTED = 20


def undo_lines(undo: UndoResult) -> list[str]:
    """Return a heading, then a line for each thing that stays or goes back. Nothing is escaped."""
    files = count(len(undo.files), "file")
    heading = f"Put back {files}" if undo.is_done else f"This would put back {files}"
    if undo.left:
        heading += f"; {len(undo.left):,} not put back"
    details = [
        *(f"Left {path}: {reason}" for path, reason in undo.left.items()),
        *(f"{name}: its branch, commit and staged changes" for name in undo.checkouts),
        *undo.refs,
        *undo.files,
    ]
    lines = [f"{heading}.", *details[:_MOST_LISTED]]
    if len(details) > _MOST_LISTED:
        lines.append(f"and {len(details) - _MOST_LISTED:,} more")
    return lines
