"""Test runs as text: the verdict of `gofer test`, and the cause of any failed run."""

from __future__ import annotations

from textwrap import indent
from typing import TYPE_CHECKING

from typer import style

from bot.phrases.test_runs import headline, output_to_show
from bot.terminal.console.output import as_text
from subagents.base.text import one_line
from subagents.inputs.logs import failing_lines
from subagents.secrets.redaction import Redactor

if TYPE_CHECKING:
    from subagents.testing.report import TestReport

_OUTPUT_TOKENS = 600


def render_test_report(report: TestReport) -> str:
    """Return how the tests ended, with the cause if they or the lint did not pass."""
    run = report.run
    lines = [style(one_line(headline(report)), bold=True)]
    lines.append(failure_text(run.detail, output_to_show(run)))
    if run.lint:
        lines.append(style(f"Lint {run.lint.status}", bold=True))
        lines.append(failure_text(run.lint.detail, output_to_show(run.lint)))
    return "\n".join(lines)


def failure_text(ending: str, output: str) -> str:
    """Return how a test run ended, with the failing lines of its output under that."""
    lines = as_text(failing_lines(output, Redactor(), _OUTPUT_TOKENS))
    return f"{one_line(ending)}\n{indent(lines, '  ')}".strip()
