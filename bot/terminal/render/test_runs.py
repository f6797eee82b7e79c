"""Test runs as text: the verdict of `gofer test`, and the cause of any failed run."""

from __future__ import annotations

from textwrap import indent
from typing import TYPE_CHECKING

from typer import style

from bot.phrases.test_runs import ending, headline, output_to_show
from bot.terminal.console.output import as_text
from subagents.base.text import one_line
from subagents.inputs.logs import failing_lines
from subagents.secrets.redaction import Redactor

if TYPE_CHECKING:
    from collections.abc import Sequence

    from subagents.core.test_run import TestFailure, TestRun
    from subagents.testing.proof.result import Proof
    from subagents.testing.report import TestReport

_OUTPUT_TOKENS = 600
_MOST_FAILURES = 10


def render_test_report(report: TestReport) -> str:
    """Return how the tests ended, with the cause if they or the lint did not pass."""
    run = report.run
    lines = [style(one_line(headline(report)), bold=True)]
    lines.append(failure_text(ending(run), output_to_show(run), run.failures_new_first, run))
    if run.lint:
        lines.append(style(f"Lint {run.lint.status}", bold=True))
        lines.append(failure_text(run.lint.detail, output_to_show(run.lint)))
    return "\n".join(lines)


def render_proof(proof: Proof) -> str:
    return "\n".join([style(proof.headline, bold=True), *proof.lines])


def failure_text(
    ending: str, output: str, failures: Sequence[TestFailure] = (), run: TestRun | None = None
) -> str:
    """Return how a test run ended, and under that its failed tests or else its failing lines."""
    lines = []
    for failure in failures[:_MOST_FAILURES]:
        lines.append(one_line(run.title_of(failure) if run else failure.id))
        if failure.message:
            lines.append(indent(as_text(failure.message), "  "))
    if len(failures) > _MOST_FAILURES:
        lines.append(f"and {len(failures) - _MOST_FAILURES:,} more")
    if not any(failure.message for failure in failures):
        lines.append(as_text(failing_lines(output, Redactor(), _OUTPUT_TOKENS)))
    return "\n".join([one_line(ending), *(indent(line, "  ") for line in lines)]).strip()
