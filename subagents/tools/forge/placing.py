"""Where a reviewed line is now, and whether a forge would take a comment on it."""

import os
import re
from dataclasses import dataclass

from subagents.git.queries import read_blob
from subagents.git.repository import LITERAL_PATHS, Changes, Repository

_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--diff-algorithm=myers")
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass(frozen=True)
class LinePlace:
    # The line's text when it was reviewed, and how many lines just like it came before.
    text: str
    twins_above: int
    # Its number now; None if it has been changed, or is outside the pull request's diff.
    line: int | None


async def place_of(
    repository: Repository, path: str, line: int, reviewed: str, now: Changes
) -> LinePlace:
    """Of `line` in `path` at the commit `reviewed`."""
    blob = await read_blob(repository.git, reviewed, path)
    lines = [one.removesuffix("\r") for one in (blob or b"").decode(errors="replace").split("\n")]
    if blob is None or not 0 < line <= len(lines):
        return LinePlace("", line, None)
    text = lines[line - 1]
    moved = line
    twins = [one.strip() for one in lines[: line - 1]].count(text.strip())
    for old, new in await _hunks(repository, reviewed, now.head or reviewed, path, context=0):
        if line in old:
            return LinePlace(text, twins, None)
        moved += len(new) - len(old) if old.stop <= line else 0
    shown = await _hunks(repository, now.base, now.head or reviewed, path, context=3)
    return LinePlace(text, twins, moved if any(moved in new for _, new in shown) else None)


async def _hunks(
    repository: Repository, old: str, new: str, path: str, context: int
) -> list[tuple[range, range]]:
    """Each one's lines before and after. A renamed file is compared with what it was."""
    renames = await repository.git(*_DIFF, "-M", "-z", "--name-status", "--diff-filter=R", old, new)
    words = os.fsdecode(renames.stdout).split("\0")
    paths = {dict(zip(words[2::3], words[1::3], strict=True)).get(path, path), path}
    patch = await repository.git(
        *(*_DIFF, "-M", f"-U{context}", "--inter-hunk-context=0", old, new, "--", *paths),
        env=LITERAL_PATHS,
    )
    return [(_span(*found[:2]), _span(*found[2:])) for found in _HUNK.findall(patch.stdout)]


def _span(start: bytes, length: bytes) -> range:
    """Git numbers an empty span by the line before it."""
    first = int(start) + (length == b"0")
    return range(first, first + int(length or 1))
