"""What testing the merges finds, and what it leaves open."""

from dataclasses import dataclass, field

from subagents.radar.results import Line, key_of_lines

_HIDDEN = {"json": False}


@dataclass(frozen=True)
class Break:
    """Lines of work that merge and then fail the tests, though each passes. Or one that fails."""

    repo: str
    branches: tuple[str, ...]
    authors: tuple[str, ...]
    # How the command ended, and what it printed.
    ending: str
    output: str
    sides: tuple[Line, ...] = field(metadata=_HIDDEN)

    @property
    def key(self) -> str:
        return key_of_lines(self.sides)


@dataclass(frozen=True)
class Uncovered:
    """A line of work, or a pair, that the tests did not run on. With neither, the repository."""

    repo: str
    branches: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Halt:
    """Why the search in a repository ended early."""

    repo: str
    reason: str
    is_default_red: bool
    ending: str
    output: str
    # Then another search gets further.
    is_capped: bool = field(metadata=_HIDDEN)


@dataclass(frozen=True, kw_only=True)
class BreakFindings:
    breaks: tuple[Break, ...] = ()
    uncovered: tuple[Uncovered, ...] = ()
    halts: tuple[Halt, ...] = ()
    runs: int = 0
    # How many lines of work took part.
    tested: int = 0
    # The refs of those that passed together.
    passed: tuple[frozenset[str], ...] = field(default=(), metadata=_HIDDEN)

    def plus(self, other: "BreakFindings") -> "BreakFindings":
        return BreakFindings(**{it: sums + vars(other)[it] for it, sums in vars(self).items()})
