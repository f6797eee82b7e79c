import typer

from bot.phrases import usage as usage_chart
from subagents.admin.accounting import UsageReport


def usage_sections(report: UsageReport) -> list[tuple[str, list[str]]]:
    """Titles and their lines. The first is always there."""
    others = [
        usage_chart.day_chart(report),
        usage_chart.task_chart(report),
        ("Budgets", [usage_chart.budget_line(standing) for standing in report.budgets]),
    ]
    first = (usage_chart.headline(report), usage_chart.facts(report))
    return [first, *(section for section in others if section[1])]


def render_usage(report: UsageReport) -> str:
    return "\n\n".join(
        "\n".join([typer.style(title, bold=True), *lines])
        for title, lines in usage_sections(report)
    )
