"""Every known runner, and what is done with all of them at once."""

import shlex
from collections.abc import Sequence

from subagents.settings.schema import RepoSettings
from subagents.testing.runners.cargo import CARGO
from subagents.testing.runners.ctest import CTEST
from subagents.testing.runners.go import GO
from subagents.testing.runners.gradle import GRADLE
from subagents.testing.runners.harness import Case, Harness, Report, UnreadableReport
from subagents.testing.runners.jest import JEST
from subagents.testing.runners.junit import read_junit
from subagents.testing.runners.maven import MAVEN
from subagents.testing.runners.node_test import NODE_TEST
from subagents.testing.runners.pytest import PYTEST
from subagents.testing.runners.unittest import UNITTEST
from subagents.testing.runners.vitest import VITEST

RUNNERS = (PYTEST, UNITTEST, JEST, VITEST, NODE_TEST, GO, CARGO, MAVEN, GRADLE, CTEST)
_LONGEST_LINE = 600


def script_for(commands: RepoSettings, tests: Sequence[str]) -> str:
    """Return the operator's command for some tests, or for all of them if none is chosen."""
    if tests and commands.test_only:
        return commands.test_only.replace("{tests}", shlex.join(tests))
    return commands.test or ""


def prepare(harness: Harness, commands: RepoSettings) -> None:
    """Make the harness ready for the operator's `report`, or else for every known runner."""
    if commands.report:
        harness.expect_in_tree(commands.report)
        return
    for runner in RUNNERS:
        runner.prepare(harness)


def read_reports(harness: Harness, commands: RepoSettings) -> list[list[Report]]:
    """Return what each runner has reported, or raise UnreadableReport."""
    if not commands.report:
        return [list(runner.read(harness)) for runner in RUNNERS]
    reports = list(map(read_junit, harness.reports_in_tree(commands.report)))
    if not reports:
        raise UnreadableReport(f"is missing: it wrote no file like {commands.report}")
    return [reports]


def failures_in_log(log: str) -> list[Case]:
    """Return the tests that any known runner's output names as failed, each once."""
    # A pattern could take minutes on a very long line.
    log = "\n".join(line[:_LONGEST_LINE] for line in log.split("\n"))
    cases = {case.id: case for runner in RUNNERS for case in runner.failures_in_log(log)}
    return list(cases.values())


def plain_command_for(commands: RepoSettings, tests: Sequence[str]) -> str | None:
    """Return a command that runs these tests without Gofer, if the operator's tells how."""
    if commands.test_only:
        return script_for(commands, tests)
    candidates = (runner.command_for(commands.test or "", tests) for runner in RUNNERS)
    return next(filter(None, candidates), None)
