"""`/usage` as one narrow column."""

import discord

from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply
from bot.phrases import usage as usage_chart
from subagents.admin.accounting import UsageReport

_MAX_TASKS = 12


def usage_card(report: UsageReport) -> Reply:
    """Return a usage report as an embed, with its charts in code blocks."""
    spending, *details = usage_chart.sections(report, _MAX_TASKS)
    parts = [plain(line, 200) for line in spending.lines]
    for section in details:
        text = "\n".join(section.lines)
        parts += [f"**{section.title}**", code_block(text) if section.is_chart else text]
    return Reply(embeds=[discord.Embed(title=spending.title, description="\n".join(parts))])
