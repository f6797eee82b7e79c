"""The count of how the tests have ended on one tree."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from subagents.core.test_run import TestFailure, TestRun

# As for `git bisect run`, tests exit with this code to say that they cannot judge a commit.
_SKIP_CODE = 125


@dataclass(frozen=True)
class TestTally:
    """How often the tests passed, failed or were skipped on one tree."""

    passes: int = 0
    failures: int = 0
    # In a skip, `setup` failed, the tests exited with 125, or Gofer's confinement stopped them.
    skips: int = 0
    # The latest run that did not pass.
    worst: TestRun | None = None
    # The latest run that Gofer's confinement stopped. It says nothing of the tree.
    confined: TestRun | None = None
    # How many failed runs named their every failure, and how often each test failed in those.
    explained_failures: int = 0
    times_failed: dict[str, int] = field(default_factory=dict)
    # These three are about the latest run.
    has_report: bool = False
    ran_tests: tuple[str, ...] = ()
    absent_tests: tuple[str, ...] = ()

    @property
    def runs(self) -> int:
        """Return the number of runs that gave a verdict, which leaves out the skips."""
        return self.passes + self.failures

    @property
    def attempts(self) -> int:
        """Return the number of runs, skips included."""
        return self.runs + self.skips

    @property
    def is_skipped(self) -> bool:
        """Return whether the tree was tried, and every attempt was skipped."""
        return self.skips > 0 and self.runs == 0

    @property
    def is_flaky(self) -> bool:
        return self.passes > 0 and self.failures > 0

    @property
    def ending(self) -> str:
        """Return how the latest run that did not pass ended, or "" if all passed."""
        return self.worst.detail if self.worst else ""

    @property
    def output(self) -> str:
        """Return what the latest run that did not pass printed, or "" if all passed."""
        return self.worst.output if self.worst else ""

    @property
    def named_failures(self) -> tuple[TestFailure, ...]:
        """Return the tests that failed in the latest run that did not pass."""
        return self.worst.failures if self.worst else ()

    @property
    def failed_tests(self) -> set[str]:
        return {*self.times_failed, *(failure.id for failure in self.named_failures)}

    @property
    def passed_tests(self) -> list[str]:
        """Return the tests of the latest run that have never failed, in their order."""
        failed = self.failed_tests
        return [test for test in self.ran_tests if test not in failed]

    @property
    def knows_each_test(self) -> bool:
        """Return whether the tests have run, and no run has failed for a reason with no name."""
        return self.has_report and self.runs > 0 and self.failures == self.explained_failures

    def plus(self, run: TestRun) -> Self:
        """Return this tally with one more run counted."""
        tally = replace(
            self,
            has_report=run.counts is not None,
            ran_tests=run.ran_tests,
            absent_tests=run.absent_tests,
        )
        run = replace(run, ran_tests=())
        if run.is_confined:
            return replace(tally, skips=self.skips + 1, worst=run, confined=run)
        # A test that a tree does not have cannot be broken there.
        if run.status == "passed" or (run.status == "not run" and run.absent_tests):
            return replace(tally, passes=self.passes + 1)
        if run.status == "not run" or run.code == _SKIP_CODE:
            return replace(tally, skips=self.skips + 1, worst=run)
        tally = replace(tally, failures=self.failures + 1, worst=run)
        if not run.names_every_failure:
            return tally
        times_failed = dict(Counter(self.times_failed) + Counter(run.failed_tests))
        return replace(
            tally, explained_failures=self.explained_failures + 1, times_failed=times_failed
        )

    def judged_by(self, counts: Callable[[str], bool]) -> Self:
        """Return the tally as it would be if only some tests could fail a run.

        A failure that has no name, such as a crash, always counts.
        """
        times_failed = {test: times for test, times in self.times_failed.items() if counts(test)}
        explained = max(times_failed.values(), default=0)
        excused = self.explained_failures - explained
        worst = self.worst
        if worst and worst.names_every_failure:
            failures = tuple(failure for failure in worst.failures if counts(failure.id))
            worst = replace(worst, failures=failures)
        return replace(
            self,
            passes=self.passes + excused,
            failures=self.failures - excused,
            explained_failures=explained,
            times_failed=times_failed,
            worst=worst if self.failures - excused or self.skips else None,
        )
