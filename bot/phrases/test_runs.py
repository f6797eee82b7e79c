"""The words that both front ends use for a test run, as plain text that is not yet escaped."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subagents.core.test_run import TestRun
    from subagents.testing.report import TestReport


def headline(report: TestReport) -> str:
    """Return the first line of the answer: how the tests ended, and on what."""
    files = report.commit[:7] if report.commit else "working tree"
    return f"Tests {report.run.status} in {report.repo} ({files})"


def output_to_show(run: TestRun) -> str:
    """Return a run's output, or "" if it passed and so has no cause to show."""
    return "" if run.status == "passed" else run.output
