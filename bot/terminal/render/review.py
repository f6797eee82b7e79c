"""`gofer review` as text. `path:line` comes first, where editors and terminals look for it."""

from textwrap import indent

from typer import style

from bot.phrases.reviews import status_in_words, verdict
from subagents.base.text import one_line, printable
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import Finding, proof_of

_COLOURS = {"critical": "red", "high": "red", "medium": "yellow", "low": "cyan"}


def render_review(review: Review) -> str:
    notes = (
        one_line(f"{note.path}:{note.line}: style: {note.message}") for note in review.style_notes
    )
    sections = [
        one_line(review.summary),
        style(verdict(review), bold=True),
        *(_finding_text(finding, review.link_to(finding)) for finding in review.findings),
        "\n".join(style(note, dim=True) for note in notes),
    ]
    return "\n\n".join(filter(None, sections))


def _finding_text(finding: Finding, url: str | None) -> str:
    severity = style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
    fix = f"Fix: {finding.suggestion}" if finding.suggestion else None
    lines = [line for line in (finding.message, fix, url) if line]
    proof = proof_of(finding)
    if proof and proof.status == "reproduced":
        lines += [f"The test, {proof.path}:", indent(proof.test.rstrip(), "  "), proof.output]
    elif proof:
        lines.append(proof.output.partition("\n")[0])
    text = indent(printable("\n".join(lines)), "  ")
    heading = f"{one_line(finding.path)}:{finding.line}: {severity}"
    return f"{heading}, {status_in_words(proof)}\n{text}" if proof else f"{heading}\n{text}"
