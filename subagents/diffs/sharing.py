"""Sharing a number of tokens fairly: equally among files, and within a file among its hunks.

What a small one does not need goes to the others. A share only shrinks as more of the diff
arrives, so the collector can apply this as it goes.
"""

from collections import Counter
from collections.abc import Sequence

from subagents.diffs.files import FileDiff, Hunk, Line

# Less than this says nothing, so some go without rather than all getting a scrap.
_SMALLEST_FILE_SHARE, _SMALLEST_HUNK_SHARE = 90, 45


def fit_files(files: Sequence[FileDiff], room: int) -> int:
    """Drop lines until `files` fit in `room`. Gives the share of the largest."""
    ranked = sorted((file for file in files if file.hunks), key=lambda file: file.rank)
    served, share = _shares([file.tokens for file in ranked], room, _SMALLEST_FILE_SHARE)
    for file in ranked[served:]:
        file.hunks = []
    for file in ranked[:served]:
        fit_hunks(file, share)
    return share


def fit_hunks(file: FileDiff, room: int) -> None:
    sizes = [hunk.tokens for hunk in file.hunks]
    served, share = _shares(sizes, room - (file.tokens - sum(sizes)), _SMALLEST_HUNK_SHARE)
    for hunk in file.hunks[:served]:
        _fit_lines(hunk, share)
    file.hunks = [hunk for hunk in file.hunks[:served] if hunk.lines]


def _shares(sizes: Sequence[int], room: int, smallest: int) -> tuple[int, int]:
    """How many of the first are served, and the most that each of them may take."""
    served, left = 0, room
    while served < len(sizes) and (left := left - min(sizes[served], smallest)) >= 0:
        served += 1
    left = room
    for done, size in enumerate(sorted(sizes[:served])):
        if size > (share := left // (served - done)):
            return served, share
        left -= size
    return served, room


def _fit_lines(hunk: Hunk, room: int) -> None:
    """Added and removed lines take turns, so that a rewrite shows both sides. Context is last."""
    if (excess := hunk.tokens - room) <= 0:
        return
    seen: Counter[str] = Counter()

    def turn(line: Line) -> tuple[bool, int]:
        seen[line.sign] += 1
        return line.sign == " ", seen[line.sign]

    lines = sorted(hunk.lines, key=turn)
    # One line stays even if it is too long for the share: it may be all that changed.
    while len(lines) > 1 and excess > 0:
        excess -= lines.pop().tokens
    hunk.lines = sorted(lines)
