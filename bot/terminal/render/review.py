"""`gofer review` as text. `path:line` comes first, where editors and terminals look for it."""

from textwrap import indent

from typer import style

from bot.phrases.reviews import verdict
from subagents.base.text import one_line, printable
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import Finding

_COLOURS = {"critical": "red", "high": "red", "medium": "yellow", "low": "cyan"}


def render_review(review: Review) -> str:
    notes = (one_line(f"{it.path}:{it.line}: style: {it.message}") for it in review.style_notes)
    sections = [
        one_line(review.summary),
        style(verdict(review), bold=True),
        *(_finding(one, review.link_to(one)) for one in review.findings),
        "\n".join(style(note, dim=True) for note in notes),
    ]
    return "\n\n".join(filter(None, sections))


def _finding(finding: Finding, url: str | None) -> str:
    severity = style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
    lines = (finding.message, finding.suggestion and f"Fix: {finding.suggestion}", url)
    text = indent(printable("\n".join(filter(None, lines))), "  ")
    return f"{one_line(finding.path)}:{finding.line}: {severity}\n{text}"
