"""Shares a number of tokens fairly: equally among files, and within a file among its hunks.

What a small one does not need goes to the others. A share only shrinks as more of the diff
arrives, so the collector can apply this as it goes.
"""

from collections.abc import Sequence

from subagents.inputs.diffs.files import FileDiff, Hunk, Stretch

# Fewer tokens than this say nothing, so some files and hunks get none rather than all too few.
_SMALLEST_FILE_SHARE = 90
_SMALLEST_HUNK_SHARE = 45


def fit_files(files: Sequence[FileDiff], room: int) -> int:
    """Drop lines until `files` fit in `room` tokens, and return the most that one file may keep."""
    ranked = sorted((file for file in files if file.hunks), key=lambda file: file.rank)
    served, share = _divide([file.tokens for file in ranked], room, _SMALLEST_FILE_SHARE)
    for file in ranked[served:]:
        file.hunks = []
    for file in ranked[:served]:
        fit_hunks(file, share)
    return share


def fit_hunks(file: FileDiff, room: int) -> None:
    """Drop lines until `file` fits in `room` tokens."""
    sizes = [hunk.tokens for hunk in file.hunks]
    title_tokens = file.tokens - sum(sizes)
    served, share = _divide(sizes, room - title_tokens, _SMALLEST_HUNK_SHARE)
    for hunk in file.hunks[:served]:
        _fit_lines(hunk, share)
    file.hunks = [hunk for hunk in file.hunks[:served] if hunk.stretches]


def _divide(sizes: Sequence[int], room: int, smallest: int) -> tuple[int, int]:
    """Divide `room` among items of these sizes, giving each `smallest` at least or else nothing.

    Return how many of the first items are served, and the most that each of them may take.
    """
    served = 0
    tokens_left = room
    for size in sizes:
        tokens_left -= min(size, smallest)
        if tokens_left < 0:
            break
        served += 1
    # From the smallest up, an item that fits in an equal share takes only what it needs. The first
    # that does not fit sets the share for itself and all larger ones.
    tokens_left = room
    for fitted_count, size in enumerate(sorted(sizes[:served])):
        share = tokens_left // (served - fitted_count)
        if size > share:
            return served, share
        tokens_left -= size
    return served, room


def _fit_lines(hunk: Hunk, room: int) -> None:
    """Drop lines until `hunk` fits in `room` tokens.

    Added and removed lines share the room, so that a rewrite shows both. Context gets the rest.
    """
    excess = hunk.tokens - room
    if excess <= 0:
        return
    tokens_by_sign = dict.fromkeys("+- ", 0)
    for stretch in hunk.stretches:
        tokens_by_sign[stretch.sign] += stretch.tokens
    # This is the room for the lines alone, without the hunk's heading.
    room = sum(tokens_by_sign.values()) - excess
    _, share = _divide([tokens_by_sign["+"], tokens_by_sign["-"]], room, 0)
    room_by_sign = {"+": share, "-": share, " ": room - tokens_by_sign["+"] - tokens_by_sign["-"]}
    kept_stretches = []
    for stretch in hunk.stretches:
        fitting_lines = _leading_lines(stretch, room_by_sign[stretch.sign])
        if fitting_lines:
            kept_stretches.append(fitting_lines)
        room_by_sign[stretch.sign] -= stretch.tokens
    # One line stays even if it is too long for the share: it may be all that changed.
    if not any(stretch.sign != " " for stretch in kept_stretches):
        # This picks the first stretch that is not context, if there is one.
        first = min(hunk.stretches, key=lambda stretch: stretch.sign == " ")
        kept_stretches = [first.with_text("\n" + first.text.split("\n", 2)[1])]
    hunk.stretches = kept_stretches


def _leading_lines(stretch: Stretch, room: int) -> Stretch | None:
    """Return the whole lines at the start of `stretch` that fit in `room` tokens, if any do."""
    if stretch.tokens <= room:
        return stretch
    characters_that_fit = len(stretch.text) * max(room, 0) // stretch.tokens
    end = stretch.text.rfind("\n", 0, characters_that_fit + 1)
    return stretch.with_text(stretch.text[:end]) if end > 0 else None
