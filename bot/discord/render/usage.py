"""`/usage` as one narrow column."""

import discord

from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply
from bot.phrases import usage as usage_chart
from subagents.admin.accounting import UsageReport

_MAX_TASKS = 12


def usage_card(report: UsageReport) -> Reply:
    (headline, spending, _), *others = usage_chart.sections(report, _MAX_TASKS)
    parts = [plain(line, 200) for line in spending]
    for title, lines, is_chart in others:
        text = "\n".join(lines)
        parts += [f"**{title}**", code_block(text) if is_chart else text]
    return Reply(embeds=[discord.Embed(title=headline, description="\n".join(parts))])
