"""Where a reviewed line is now, and whether a forge would take a comment on it."""

import os
import re
from dataclasses import dataclass

from subagents.git.queries import read_blob
from subagents.git.repository import LITERAL_PATHS, Changes, Repository

_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--diff-algorithm=myers")
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# A forge's diff shows this many unchanged lines on each side of a change.
_FORGE_CONTEXT_LINES = 3


@dataclass(frozen=True)
class LinePlace:
    """A reviewed line, and where it is in the pull request now."""

    # The line's text when it was reviewed, and how many lines just like it came before.
    text: str
    twins_above: int
    # Its number now; None if it has been changed, or is outside the pull request's diff.
    line: int | None


@dataclass(frozen=True)
class _HunkLines:
    """The line numbers that a hunk of a diff covers, before and after the change."""

    before: range
    after: range


async def locate_line(
    repository: Repository, path: str, line: int, reviewed: str, now: Changes
) -> LinePlace:
    """Follow `line` of `path` from the commit `reviewed` to the pull request as it is `now`.

    The result's `line` is None if that line does not exist, has been changed since, or is outside
    the diff that the forge shows.
    """
    blob = await read_blob(repository.git, reviewed, path)
    content = (blob or b"").decode(errors="replace")
    lines = [text.removesuffix("\r") for text in content.split("\n")]
    if blob is None or not 0 < line <= len(lines):
        return LinePlace("", line, None)
    text = lines[line - 1]
    twins_above = sum(above.strip() == text.strip() for above in lines[: line - 1])

    head = now.head or reviewed
    current_line = line
    for hunk in await _hunks(repository, reviewed, head, path, context=0):
        if line in hunk.before:
            return LinePlace(text, twins_above, None)
        if hunk.before.stop <= line:  # A change above the line moves the line up or down.
            current_line += len(hunk.after) - len(hunk.before)

    shown_on_forge = await _hunks(repository, now.base, head, path, context=_FORGE_CONTEXT_LINES)
    is_in_diff = any(current_line in hunk.after for hunk in shown_on_forge)
    return LinePlace(text, twins_above, current_line if is_in_diff else None)


async def _hunks(
    repository: Repository, old: str, new: str, path: str, context: int
) -> list[_HunkLines]:
    """Return the hunks of `path` between two commits, with `context` unchanged lines around each.

    A renamed file is compared with the file that had its old name.
    """
    renames = await repository.git(*_DIFF, "-M", "-z", "--name-status", "--diff-filter=R", old, new)
    # Each rename has three fields: its status, the old path and the new path.
    fields = os.fsdecode(renames.stdout).split("\0")
    old_paths = dict(zip(fields[2::3], fields[1::3], strict=True))
    paths = {old_paths.get(path, path), path}
    options = ("-M", f"-U{context}", "--inter-hunk-context=0")
    patch = await repository.git(*_DIFF, *options, old, new, "--", *paths, env=LITERAL_PATHS)
    return [
        _HunkLines(_line_range(old_start, old_length), _line_range(new_start, new_length))
        for old_start, old_length, new_start, new_length in _HUNK.findall(patch.stdout)
    ]


def _line_range(start: bytes, length: bytes) -> range:
    """Return the lines that one side of a hunk's header names. A missing length means 1."""
    first = int(start)
    if length == b"0":
        first += 1  # Git numbers an empty range by the line before it.
    return range(first, first + int(length or 1))
