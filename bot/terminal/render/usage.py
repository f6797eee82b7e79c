import typer

from bot.phrases.usage import sections
from subagents.admin.accounting import UsageReport


def render_usage(report: UsageReport) -> str:
    return "\n\n".join(
        "\n".join([typer.style(title, bold=True), *lines]) for title, lines, _ in sections(report)
    )
