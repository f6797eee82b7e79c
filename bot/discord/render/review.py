"""`/review`: what the change does, the verdict, each fault, and the style notes as spoilers."""

from bot.discord.messages.markup import plain
from bot.discord.messages.prose import prose
from bot.discord.render.cards import linked
from bot.phrases.reviews import verdict
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import Finding

_ICONS = {"critical": "🔴", "high": "🟠", "medium": "🟡", "low": "⚪"}


def review_markup(review: Review) -> str:
    notes = (f"-# {_place(review, it)} ||{plain(it.message, 300)}||" for it in review.style_notes)
    sections = [
        prose(review.summary),
        f"**{verdict(review)}**",
        *(_finding(review, one) for one in review.findings),
        "\n".join(["-# Style", *notes]) if review.style_notes else "",
    ]
    return "\n\n".join(filter(None, sections))


def _finding(review: Review, finding: Finding) -> str:
    heading = f"{_ICONS[finding.severity]} **{finding.severity}** · {_place(review, finding)}"
    lines = [heading, prose(finding.message)]
    fix = prose(finding.suggestion)
    if fix:
        lines.append(f"Fix:\n{fix}" if fix.startswith("```") else f"Fix: {fix}")
    return "\n".join(lines)


def _place(review: Review, finding: Finding) -> str:
    url = review.link_to(finding)
    return linked(f"{plain(finding.path, 300)}:{finding.line}", url and f"<{url}>")
