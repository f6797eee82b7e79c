"""Search results, summaries and explanations as messages."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.prose import prose
from bot.discord.messages.reply import Reply
from bot.discord.options.read_more import reading_notes
from bot.discord.render.cards import linked
from bot.phrases.pulls import blame
from subagents.base.text import count, strip_colours
from subagents.core.outcome import Outcome
from subagents.errands.explain import Explanation
from subagents.errands.file_search import SearchResult
from subagents.errands.summarize import Summary

Controls = Sequence[discord.ui.Item[Any]]

_LINKS_A_DECISION = 3


def search_replies(outcome: Outcome[SearchResult], controls: Controls) -> list[Reply]:
    result = outcome.result
    lines = [f"**{count(len(result.matches), 'match', 'matches')}**"] * bool(result.matches)
    for match in result.matches:
        lines += [
            f"{plain(match.path, 300)}:{match.line}",
            code_block(strip_colours(match.snippet)),
        ]
    searched = f"-# Searched for {plain(', '.join(result.terms), 400)}"
    notes = [searched, *_notes(outcome)]
    return answer_replies("\n".join(lines) or "**No matches**", notes, controls=controls)


def summary_replies(outcome: Outcome[Summary], controls: Controls) -> list[Reply]:
    result = outcome.result
    lines = [prose(result.summary), *(["", "**Decisions**"] if result.decisions else [])]
    for decision in result.decisions:
        links = (f"[message](<{link}>)" for link in decision.links[:_LINKS_A_DECISION])
        lines.append(f"- {plain(decision.text, 400)} ({', '.join(links)})")
    return answer_replies("\n".join(lines), _notes(outcome), controls=controls)


def explanation_replies(outcome: Outcome[Explanation], controls: Controls) -> list[Reply]:
    result = outcome.result
    markup = prose(result.explanation) + (f"\n\n**Fix**\n{prose(result.fix)}" if result.fix else "")
    if result.breakage:
        found = blame(result.breakage, result.likely_commit)
        commit = found.commit
        link = linked(f"`{commit.sha[:7]}`", commit.url and f"<{commit.url}>")
        named = f"{link} {plain(commit.subject, 150)}"
        if found.author:
            named += f" · {plain(found.author, 50)}"
        markup = f"**{found.heading}:** {named}\n-# {found.basis}\n\n{markup}"
    return answer_replies(markup, _notes(outcome), controls=controls)


def _notes(outcome: Outcome[Any]) -> list[str]:
    return [*reading_notes(outcome.result.read, outcome.result.unread), *small_print(outcome)]
