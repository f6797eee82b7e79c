"""The result of running a repository's tests once."""

from dataclasses import dataclass, field
from typing import Literal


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

    def __str__(self) -> str:
        return f"Tests {self.status}: {self.detail}" if self.detail else f"Tests {self.status}"
