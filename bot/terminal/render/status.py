"""`gofer gitstatus` as text: a card for one repository, a summary for many."""

from bot import phrases
from bot.terminal.render.cards import checkout_card, summary
from subagents.errands.git_status import StatusReport


def render_status(report: StatusReport) -> str:
    statuses = report.repos
    if any(status.is_mirror for status in statuses):
        from bot.terminal.render.mirror_status import with_mirrors

        return "\n".join(with_mirrors(statuses))
    lines = (
        checkout_card(statuses[0]) if len(statuses) == 1 else summary(phrases.by_urgency(statuses))
    )
    return "\n".join(lines)
