"""`/review`: the verdict, then each finding under its severity and place."""

from bot.discord.messages.markup import plain
from bot.discord.messages.prose import prose
from bot.phrases.reviews import verdict
from subagents.errands.code_review import Finding, Review

_ICONS = {"critical": "🔴", "high": "🟠", "medium": "🟡", "low": "⚪"}


def review_markup(review: Review) -> str:
    return "\n\n".join([f"**{verdict(review)}**", *map(_finding, review.findings)])


def _finding(finding: Finding) -> str:
    place = f"{plain(finding.path, 300)}:{finding.line}"
    lines = [f"{_ICONS[finding.severity]} **{finding.severity}** · {place}", prose(finding.message)]
    if fix := prose(finding.suggestion):
        lines.append(f"Fix:\n{fix}" if fix.startswith("```") else f"Fix: {fix}")
    return "\n".join(lines)
