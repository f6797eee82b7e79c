"""What `gofer flaky` says of one test, and the command that shows it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from subagents.core.test_run import Reproduction
from subagents.settings.schema import RepoSettings
from subagents.testing.runners.catalog import plain_command_for

FlakyVerdict = Literal["order", "hash_seed", "timezone", "random", "broken", "stable"]


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """Why a test is flaky, or that it is not."""

    id: str
    verdict: FlakyVerdict
    reason: str
    # For `order`, the test that breaks this one, or that this one needs.
    polluter: str | None = None
    # For `hash_seed` and `timezone`, a value with which the test fails, and one where it passes.
    fails_with: str | None = None
    passes_with: str | None = None
    # These count all its runs, in every experiment.
    passes: int
    failures: int
    # Its assertion, if it has failed.
    message: str
    # This makes it fail, unless it is stable.
    command: str
    # This is None for a stable test.
    reproduction: Reproduction | None = field(metadata={"json": False})

    @property
    def is_flaky(self) -> bool:
        return self.verdict not in ("broken", "stable")


def command_to_reproduce(
    test_arguments: Sequence[str],
    commands: RepoSettings,
    tests: Sequence[str],
    *,
    variables: Mapping[str, str],
    times: int,
    is_configured: bool,
) -> str:
    """Return a shell command that runs some tests in order, or all, until they fail or `times`.

    It is the runner's own if the operator's command is plain, and otherwise `gofer test` with
    `test_arguments`, which name the repository.
    """
    assignments = shlex.join(f"{name}={value}" for name, value in variables.items())
    command = plain_command_for(commands, tests) if tests else commands.test
    if command and variables:
        is_compound = any(character in command for character in ";&|")
        command = (
            f"(export {assignments}; {command})" if is_compound else f"{assignments} {command}"
        )
    elif not command:
        words = ["gofer", "test", *test_arguments]
        words += (word for test in tests for word in ("--only", test))
        if variables:
            words += ["--run", f"export {assignments}; {commands.test}"]
        elif not is_configured:
            words += ["--run", commands.test or ""]
        command = shlex.join(words)
    if times == 1:
        return command
    return f"(for run in $(seq {times}); do {command} || exit; done)"
