"""`gofer usage` as text."""

import typer

from bot.phrases.usage import sections
from subagents.admin.accounting import UsageReport


def render_usage(report: UsageReport) -> str:
    blocks = []
    for section in sections(report):
        blocks.append("\n".join([typer.style(section.title, bold=True), *section.lines]))
    return "\n\n".join(blocks)
