"""The files of a diff, with as many of their lines as are kept."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from subagents.base.text import estimate_tokens
from subagents.inputs.diffs.packages import PackageChanges


class Stretch(NamedTuple):
    """Consecutive lines of a diff that have the same sign: `+`, `-` or a space.

    Most lines of a large diff are dropped, so handling them in stretches saves time.
    """

    # The first line's place in the hunk, which shows where lines were left out.
    position: int
    # The first line's number in the new file. Removed lines all have that of the line after them.
    number: int
    sign: str
    # The lines as the diff has them, each with its newline and sign in front.
    text: str
    lines: int
    # This is estimated from the length alone. `pack` counts properly what it chooses.
    tokens: int

    @classmethod
    def from_text(cls, position: int, number: int, sign: str, text: str) -> Self:
        return cls(position, number, sign, text, text.count("\n"), estimate_tokens(text))

    def with_text(self, text: str) -> Self:
        """Return a stretch with other lines in the same place."""
        return self.from_text(self.position, self.number, self.sign, text)

    def contents(self) -> Iterator[str]:
        """Yield the lines without their signs."""
        return (line[1:] for line in self.text.split("\n")[1:])


@dataclass(slots=True)
class Hunk:
    """One `@@` section of a file's diff, with the lines that were kept of it."""

    heading: str
    stretches: list[Stretch] = field(default_factory=list)
    # How many lines it has in the diff, kept or not.
    length: int = 0

    @property
    def tokens(self) -> int:
        """Estimate the tokens of the kept lines, and of `@@ heading` at three characters each."""
        return len(self.heading) // 3 + 2 + sum(stretch.tokens for stretch in self.stretches)


@dataclass(slots=True)
class FileDiff:
    """One file of a diff: how it changed, its line counts, and the hunks that were kept."""

    path: str
    # "new", "deleted", "renamed from old.py"; empty for a plain edit.
    change: str = ""
    # Why the file is only named and not read, such as "lockfile". It is empty for a file to read.
    kind: str = ""
    # Set for a rename or a copy.
    old_path: str = ""
    added: int = 0
    removed: int = 0
    hunks: list[Hunk] = field(default_factory=list)
    # Whether the end of an overlong line was dropped.
    is_clipped: bool = False
    # When not every file can be read, the lowest go first.
    rank: tuple[int, int] = (0, 0)
    # Set for a lockfile.
    packages: PackageChanges | None = None

    @property
    def tokens(self) -> int:
        """Estimate the tokens of the kept hunks, and of `## path` at three characters each."""
        return len(self.path) // 3 + 3 + sum(hunk.tokens for hunk in self.hunks)

    def stretches(self) -> Iterator[Stretch]:
        """Yield the stretches of all its hunks."""
        for hunk in self.hunks:
            yield from hunk.stretches


@dataclass(slots=True)
class FileCounts:
    """How many files there are in a group, and how many lines they add and remove."""

    files: int = 0
    added: int = 0
    removed: int = 0

    @property
    def lines(self) -> int:
        return self.added + self.removed

    def add(self, other: "FileCounts | FileDiff") -> None:
        self.files += other.files if isinstance(other, FileCounts) else 1
        self.added += other.added
        self.removed += other.removed
