"""`/usage` as one narrow column."""

import discord

from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply
from bot.phrases import usage as usage_chart
from subagents.admin.accounting import UsageReport

_MAX_TASKS = 12


def usage_card(report: UsageReport) -> Reply:
    parts = ["\n".join(plain(fact, 200) for fact in usage_chart.facts(report))]
    for title, lines in (usage_chart.day_chart(report), usage_chart.task_chart(report, _MAX_TASKS)):
        if lines:
            chart = code_block("\n".join(lines))
            parts.append(f"**{title}**\n{chart}")
    if report.budgets:
        parts.append("\n".join(["**Budgets**", *map(usage_chart.budget_line, report.budgets)]))
    embed = discord.Embed(title=usage_chart.headline(report), description="\n".join(parts).strip())
    return Reply(embeds=[embed])
