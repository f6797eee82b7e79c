"""`gofer gitstatus` as text: a card for one repository, a summary for many."""

from bot import phrases
from bot.terminal.render.cards import checkout_card, summary_lines
from subagents.errands.git_status import StatusReport


def render_status(report: StatusReport) -> str:
    statuses = report.repos
    if any(status.is_mirror for status in statuses):
        from bot.terminal.render.mirror_status import lines_with_mirrors

        return "\n".join(lines_with_mirrors(statuses))
    if len(statuses) == 1:
        return "\n".join(checkout_card(statuses[0]))
    return "\n".join(summary_lines(phrases.by_urgency(statuses)))
