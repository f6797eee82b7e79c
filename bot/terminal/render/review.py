"""`gofer review` as text. `path:line` comes first, where editors and terminals look for it."""

from textwrap import indent

from typer import style

from bot.phrases.reviews import verdict
from subagents.base.text import one_line, printable
from subagents.errands.code_review import Finding, Review

_COLOURS = {"critical": "red", "high": "red", "medium": "yellow", "low": "cyan"}


def render_review(review: Review) -> str:
    return "\n\n".join([style(verdict(review), bold=True), *map(_finding, review.findings)])


def _finding(finding: Finding) -> str:
    severity = style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
    fix = f"\nFix: {finding.suggestion}" if finding.suggestion else ""
    text = indent(printable(finding.message + fix), "  ")
    return f"{one_line(finding.path)}:{finding.line}: {severity}\n{text}"
