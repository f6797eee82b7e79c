"""The diff of a merge request, in which GitLab places a comment by its lines on both sides."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from subagents.forges.client import Json
from subagents.forges.gitlab.project import Project

_HUNK_HEADER = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class _Row(NamedTuple):
    """A line of a diff, with its numbers before and after the change where it has them."""

    old_line: int | None
    new_line: int | None
    # The index of its hunk's header, and its own, among the diff's lines.
    hunk_start: int
    at: int


@dataclass(frozen=True)
class FilePatch:
    """One file's changes. GitLab leaves out the `lines` of a very large diff."""

    old_path: str
    lines: list[str]

    def old_line_of(self, new_line: int) -> int | None:
        """Return the number that an unchanged line had before, or None for an added one."""
        return next((row.old_line for row in self._rows() if row.new_line == new_line), None)

    def hunk_ending_at(self, line: int, *, is_on_old_side: bool) -> str:
        """Return a hunk from its header to a line, or "" if the diff does not show the line."""
        for row in self._rows():
            if line == (row.old_line if is_on_old_side else row.new_line):
                return "\n".join(self.lines[row.hunk_start : row.at + 1])
        return ""

    def _rows(self) -> Iterator[_Row]:
        old_line = new_line = hunk_start = 0
        for at, text in enumerate(self.lines):
            header = _HUNK_HEADER.match(text)
            if header:
                old_line, new_line = map(int, header.groups())
                hunk_start = at
            elif text.startswith("+"):
                yield _Row(None, new_line, hunk_start, at)
                new_line += 1
            elif text.startswith("-"):
                yield _Row(old_line, None, hunk_start, at)
                old_line += 1
            elif text.startswith(" "):
                yield _Row(old_line, new_line, hunk_start, at)
                old_line += 1
                new_line += 1


async def read_diffs(project: Project, base: str, head: str) -> dict[str, FilePatch]:
    """Return what changed between two commits, by each file's new path."""

    def read(comparison: Json) -> dict[str, FilePatch]:
        return {
            file["new_path"]: FilePatch(file["old_path"], file["diff"].split("\n"))
            for file in comparison["diffs"]
        }

    path = f"{project.path}/repository/compare?from={base}&to={head}&straight=true"
    return await project.client.get_one(path, read)
