"""The words that both front ends use for a test run, as plain text that is not yet escaped."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subagents.core.test_run import TestRun
    from subagents.testing.report import TestReport


def headline(report: TestReport) -> str:
    """Return the first line of the answer: how the tests ended, and on what."""
    files = report.commit[:7] if report.commit else "working tree"
    verdict = f"Tests {report.run.status} in {report.repo} ({files})"
    return f"{verdict}: {report.run.comparison}" if report.run.base else verdict


def ending(run: TestRun) -> str:
    """Return how a run ended, after its counts if it has them."""
    return f"{run.counts}. {run.detail}" if run.counts else run.detail


def output_to_show(run: TestRun) -> str:
    """Return a run's output, or "" if it passed and so has no cause to show."""
    return "" if run.status == "passed" else run.output
