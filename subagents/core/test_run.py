"""The result of running a repository's tests once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class TestRun:
    status: Literal["passed", "failed", "not run"]
    # How it ended, or why it did not start.
    detail: str = ""
    output: str = ""
    # The exit code, or None for a command that did not end by itself.
    code: int | None = field(default=None, metadata={"json": False})
    # Gofer's confinement kept the tests from running or passing, so the code is not to blame.
    is_confined: bool = field(default=False, metadata={"json": False})
    # How the repository's `lint` command ended, after the tests. It has no part in `status`.
    lint: "TestRun | None" = None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "TestRun":
        """Return the result that `asdict` made `stored` from, also in an earlier release."""
        fields = dict(stored)
        if fields.get("lint"):
            fields["lint"] = cls(**fields["lint"])
        return cls(**fields)

    @property
    def lint_summary(self) -> str:
        """Return how `lint` ended, in the words used for the tests, or "" if there was none."""
        return f"Lint {self.lint.status}: {self.lint.detail}" if self.lint else ""

    def __str__(self) -> str:
        return f"Tests {self.status}: {self.detail}" if self.detail else f"Tests {self.status}"
