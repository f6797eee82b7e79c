"""The result of running a repository's tests once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from subagents.base.text import count

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_NOT_IN_JSON = {"json": False}
_FAILURES_IN_BRIEF = 3


@dataclass(frozen=True)
class TestCounts:
    passed: int
    failed: int
    skipped: int

    def __str__(self) -> str:
        parts = [f"{number:,} {word}" for word, number in vars(self).items() if number]
        return ", ".join(parts) or "no tests"


@dataclass(frozen=True)
class TestFailure:
    """One test that failed, with its assertion."""

    id: str
    message: str = ""
    # The files that its traceback names.
    files: tuple[str, ...] = field(default=(), metadata=_NOT_IN_JSON)
    # One ID can fail several times in a run: in subtests, or in two packages with the same names.
    # For each time, this says in which of the reports with that ID it did, counting from 0.
    places: tuple[int, ...] = field(default=(0,), metadata=_NOT_IN_JSON)
    # Whether its history shows that it both passes and fails on the same files.
    is_flaky: bool = field(default=False, metadata=_NOT_IN_JSON)


@dataclass(frozen=True)
class BaseComparison:
    """Which of a run's failures the base has too, and which are new."""

    # The base's branch, or the start of its commit's id.
    name: str
    also_failing: tuple[str, ...]
    new: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """The way to make a flaky test fail, against which a fix of it is checked."""

    test: str
    # The tests to run in order, which end with the flaky one. With none, all of them run.
    tests: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)
    # A test that fails at random has to pass this many times.
    times: int = 1


@dataclass(frozen=True)
class TestRun:
    status: Literal["passed", "failed", "not run"]
    # How it ended, or why it did not start.
    detail: str = ""
    output: str = ""
    # The exit code, or None for a command that did not end by itself.
    code: int | None = field(default=None, metadata=_NOT_IN_JSON)
    # Gofer's confinement kept the tests from running or passing, so the code is not to blame.
    is_confined: bool = field(default=False, metadata=_NOT_IN_JSON)
    # How the repository's `lint` command ended, after the tests. It has no part in `status`.
    lint: "TestRun | None" = None
    # Without a report there are no counts, and the failures are those that the output names.
    counts: TestCounts | None = None
    failures: tuple[TestFailure, ...] = ()
    # The tests that passed or failed, in the order in which they ran.
    ran_tests: tuple[str, ...] = field(default=(), metadata=_NOT_IN_JSON)
    # Whether the runner runs chosen tests in the order in which they are given.
    keeps_order: bool = field(default=False, metadata=_NOT_IN_JSON)
    # How many reports each of the known runners has written.
    reports_by_runner: tuple[int, ...] = field(default=(), metadata=_NOT_IN_JSON)
    # More may be wrong than the named failures: the runner gave up, as at a failed import, or a
    # later part of the command was not reached or did not pass.
    has_stopped_early: bool = field(default=False, metadata=_NOT_IN_JSON)
    # The chosen tests that the tree lacks or skips, going by a whole report.
    absent_tests: tuple[str, ...] = field(default=(), metadata=_NOT_IN_JSON)
    # In a probe, the tests after which the probed one began to end differently.
    suspects: tuple[str, ...] = field(default=(), metadata=_NOT_IN_JSON)
    # For each file whose changed lines were measured, those that no test ran.
    unrun_lines: dict[str, tuple[int, ...]] = field(default_factory=dict, metadata=_NOT_IN_JSON)
    # Those of these files in which a test did run one of those lines.
    reached_files: tuple[str, ...] = field(default=(), metadata=_NOT_IN_JSON)
    base: BaseComparison | None = None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "TestRun":
        """Return the result that `asdict` made `stored` from, also in an earlier release."""
        return _test_run_json().validate_python(stored)

    @property
    def failed_tests(self) -> tuple[str, ...]:
        return tuple(failure.id for failure in self.failures)

    @property
    def passed_tests(self) -> set[str]:
        return set(self.ran_tests).difference(self.failed_tests)

    @property
    def names_every_failure(self) -> bool:
        """Whether every test has run, so that the named failures are all there are."""
        return bool(self.counts and self.failures) and not self.has_stopped_early

    @property
    def fails_only_as_base_does(self) -> bool:
        return self.base is not None and not self.base.new and self.names_every_failure

    @property
    def comparison(self) -> str:
        """Return words such as "1 failure, also on main; none new", or "" with no base."""
        base = self.base
        if base is None:
            return ""
        failures = count(len(self.failures), "failure")
        if not base.also_failing:
            return f"{failures}, not on {base.name}"
        if base.new:
            return f"{failures}, {len(base.also_failing)} also on {base.name}; {len(base.new)} new"
        if self.has_stopped_early:
            return f"{failures}, also on {base.name}; the rest is not known to pass"
        return f"{failures}, also on {base.name}; none new"

    @property
    def failures_new_first(self) -> list[TestFailure]:
        old = set(self.base.also_failing if self.base else ())
        return sorted(self.failures, key=lambda failure: failure.id in old)

    def title_of(self, failure: TestFailure) -> str:
        """Return a failed test's ID, with remarks such as "also on main" in brackets."""
        remarks = []
        if self.base and failure.id in self.base.also_failing:
            remarks.append(f"also on {self.base.name}")
        if failure.is_flaky:
            remarks.append("known to be flaky")
        return f"{failure.id} ({', '.join(remarks)})" if remarks else failure.id

    @property
    def failure_lines(self) -> list[str]:
        """Return a line for each of the first few failures, with the start of its assertion."""
        lines = []
        for failure in self.failures_new_first[:_FAILURES_IN_BRIEF]:
            assertion = failure.message.partition("\n")[0]
            lines.append(": ".join(filter(None, (self.title_of(failure), assertion))))
        if len(self.failures) > _FAILURES_IN_BRIEF:
            lines.append(f"and {len(self.failures) - _FAILURES_IN_BRIEF:,} more")
        return lines

    @property
    def summary(self) -> str:
        """Return how the tests ended: the comparison with the base, and then the detail."""
        return ". ".join(filter(None, (self.comparison, self.detail)))

    @property
    def lint_summary(self) -> str:
        """Return how `lint` ended, in the words used for the tests, or "" if there was none."""
        return f"Lint {self.lint.status}: {self.lint.detail}" if self.lint else ""

    def __str__(self) -> str:
        return f"Tests {self.status}: {self.summary}" if self.summary else f"Tests {self.status}"


@cache
def _test_run_json() -> "TypeAdapter[TestRun]":
    from pydantic import TypeAdapter

    return TypeAdapter(TestRun)
