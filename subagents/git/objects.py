"""Asking git about many objects in one call."""

from collections.abc import Iterable

from subagents.git.command import Git
from subagents.git.divergence import as_lines


async def object_sizes(git: Git, ids: Iterable[str]) -> dict[str, int]:
    """Return the size of each object in bytes. It is 0 for one that is missing."""
    output = await git("cat-file", "--batch-check", stdin=as_lines(ids))
    rows = map(str.split, output.text.splitlines())
    return {row[0]: int(row[2]) if len(row) == 3 else 0 for row in rows}
