"""The files of a diff, with as many of their lines as are kept."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Line(NamedTuple):
    # Its place in the hunk, which shows where lines were left out.
    position: int
    sign: str
    # In the new file. A removed line has the number of the line that follows it there.
    number: int
    text: str
    tokens: int


@dataclass(slots=True)
class Hunk:
    heading: str
    lines: list[Line] = field(default_factory=list)
    # How many lines it has in the diff, kept or not.
    length: int = 0

    @property
    def tokens(self) -> int:
        return len(self.heading) // 3 + 2 + sum(line.tokens for line in self.lines)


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

    @property
    def tokens(self) -> int:
        return len(self.path) // 3 + 3 + sum(hunk.tokens for hunk in self.hunks)


@dataclass(slots=True)
class Tally:
    """Many files as numbers."""

    files: int = 0
    added: int = 0
    removed: int = 0

    @property
    def lines(self) -> int:
        return self.added + self.removed

    def add(self, other: "Tally | FileDiff") -> None:
        self.files += other.files if isinstance(other, Tally) else 1
        self.added += other.added
        self.removed += other.removed
