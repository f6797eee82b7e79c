"""The count of how the tests have ended on one tree."""

from dataclasses import dataclass, replace
from typing import Self

from subagents.core.test_run import TestRun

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

    def plus(self, run: TestRun) -> Self:
        """Return this tally with one more run counted."""
        if run.status == "passed":
            return replace(self, passes=self.passes + 1)
        if run.is_confined:
            return replace(self, skips=self.skips + 1, worst=run, confined=run)
        if run.status == "not run" or run.code == _SKIP_CODE:
            return replace(self, skips=self.skips + 1, worst=run)
        return replace(self, failures=self.failures + 1, worst=run)
