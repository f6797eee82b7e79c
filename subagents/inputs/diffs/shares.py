"""Sharing a number of tokens fairly: equally among files, and within a file among its hunks.

What a small one does not need goes to the others. A share only shrinks as more of the diff
arrives, so the collector can apply this as it goes.
"""

from collections.abc import Sequence

from subagents.inputs.diffs.files import FileDiff, Hunk, Stretch

# Less than this says nothing, so some go without rather than all getting a scrap.
_SMALLEST_FILE_SHARE = 90
_SMALLEST_HUNK_SHARE = 45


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
    file.hunks = [hunk for hunk in file.hunks[:served] if hunk.stretches]


def _shares(sizes: Sequence[int], room: int, smallest: int) -> tuple[int, int]:
    """How many of the first are served, and the most that each of them may take."""
    served = 0
    left = room
    while served < len(sizes) and (left := left - min(sizes[served], smallest)) >= 0:
        served += 1
    left = room
    for done, size in enumerate(sorted(sizes[:served])):
        if size > (share := left // (served - done)):
            return served, share
        left -= size
    return served, room


def _fit_lines(hunk: Hunk, room: int) -> None:
    """Added and removed lines share the room, so that a rewrite shows both. Context is last."""
    excess = hunk.tokens - room
    if excess <= 0:
        return
    sizes = dict.fromkeys("+- ", 0)
    for stretch in hunk.stretches:
        sizes[stretch.sign] += stretch.tokens
    room = sum(sizes.values()) - excess
    _, share = _shares([sizes["+"], sizes["-"]], room, 0)
    left = {"+": share, "-": share, " ": room - sizes["+"] - sizes["-"]}
    kept = []
    for stretch in hunk.stretches:
        start = _start_of(stretch, left[stretch.sign])
        if start:
            kept.append(start)
        left[stretch.sign] -= stretch.tokens
    # One line stays even if it is too long for the share: it may be all that changed.
    if not any(stretch.sign != " " for stretch in kept):
        first = min(hunk.stretches, key=lambda stretch: stretch.sign == " ")
        kept = [first.saying("\n" + first.text.split("\n", 2)[1])]
    hunk.stretches = kept


def _start_of(stretch: Stretch, room: int) -> Stretch | None:
    """The whole lines that fit."""
    if stretch.tokens <= room:
        return stretch
    end = stretch.text.rfind("\n", 0, len(stretch.text) * max(room, 0) // stretch.tokens + 1)
    return stretch.saying(stretch.text[:end]) if end > 0 else None
