"""The files of a diff, with as many of their lines as are kept."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from subagents.base.text import estimate_tokens
from subagents.inputs.diffs.packages import PackageChanges


class Stretch(NamedTuple):
    """Lines that follow each other with one sign. Most are dropped, so few are handled singly."""

    # The first line's place in the hunk, which shows where lines were left out.
    position: int
    # The first line's number in the new file. Removed lines all have that of the line after them.
    number: int
    sign: str
    # The lines as the diff has them, each with its newline and sign in front.
    text: str
    lines: int
    # By its length alone. The packer counts properly what it chooses.
    tokens: int

    @classmethod
    def of(cls, position: int, number: int, sign: str, text: str) -> Self:
        return cls(position, number, sign, text, text.count("\n"), estimate_tokens(text))

    def saying(self, text: str) -> Self:
        return self.of(self.position, self.number, self.sign, text)

    def contents(self) -> Iterator[str]:
        return (line[1:] for line in self.text.split("\n")[1:])


@dataclass(slots=True)
class Hunk:
    heading: str
    stretches: list[Stretch] = field(default_factory=list)
    # How many lines it has in the diff, kept or not.
    length: int = 0

    @property
    def tokens(self) -> int:
        return len(self.heading) // 3 + 2 + sum(stretch.tokens for stretch in self.stretches)


@dataclass(slots=True)
class FileDiff:
    path: str
    # "new", "deleted", "renamed from old.py"; empty for a plain edit.
    change: str = ""
    # Why it goes by name only, such as "lockfile".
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
        return len(self.path) // 3 + 3 + sum(hunk.tokens for hunk in self.hunks)


@dataclass(slots=True)
class FileCounts:
    """Many files as numbers."""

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
