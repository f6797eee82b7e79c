"""What testing the merges finds, and what it leaves open."""

from dataclasses import dataclass, field

from subagents.core.test_run import TestFailure
from subagents.radar.results import WorkLine, key_of_lines

_NOT_IN_JSON = {"json": False}


@dataclass(frozen=True)
class Break:
    """Lines of work that pass alone and fail the tests when merged, or one that fails alone."""

    repo: str
    branches: tuple[str, ...]
    authors: tuple[str, ...]
    # How the command ended, and what it printed.
    ending: str
    output: str
    failed_tests: tuple[TestFailure, ...]
    sides: tuple[WorkLine, ...] = field(metadata=_NOT_IN_JSON)

    @property
    def key(self) -> str:
        return key_of_lines(self.sides)


@dataclass(frozen=True)
class Uncovered:
    """A line of work or a pair that the tests did not run on, or, with none, a repository."""

    repo: str
    branches: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Halt:
    """The reason why the search in a repository ended early."""

    repo: str
    reason: str
    is_default_red: bool
    # Whether the cause is Gofer's confinement. `ending` then has that cause and its fix.
    is_confined: bool = field(default=False, kw_only=True)
    ending: str
    output: str
    failed_tests: tuple[TestFailure, ...]
    # Whether the tests both passed and failed on the same files.
    is_flaky: bool = field(metadata=_NOT_IN_JSON)
    # Whether a cap ended the search, in which case another search gets further.
    is_capped: bool = field(metadata=_NOT_IN_JSON)


@dataclass(frozen=True)
class OldFailures:
    """The tests that fail on a repository's default branch, for which no branch is blamed."""

    repo: str
    tests: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class BreakFindings:
    """What the search for breaks found in one repository or several, and what it left open."""

    breaks: tuple[Break, ...] = ()
    uncovered: tuple[Uncovered, ...] = ()
    halts: tuple[Halt, ...] = ()
    old_failures: tuple[OldFailures, ...] = ()
    runs: int = 0
    # How many lines of work took part.
    tested: int = 0
    # Each set has the refs of lines of work that passed together.
    passed: tuple[frozenset[str], ...] = field(default=(), metadata=_NOT_IN_JSON)

    def plus(self, other: "BreakFindings") -> "BreakFindings":
        """Return these findings together with another repository's."""
        return BreakFindings(
            breaks=self.breaks + other.breaks,
            uncovered=self.uncovered + other.uncovered,
            halts=self.halts + other.halts,
            old_failures=self.old_failures + other.old_failures,
            runs=self.runs + other.runs,
            tested=self.tested + other.tested,
            passed=self.passed + other.passed,
        )
