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
from bot.phrases.pulls import Blame, blame
from subagents.base.text import count, strip_colours
from subagents.core.outcome import Outcome
from subagents.errands.explain import Explanation
from subagents.errands.file_search import SearchResult
from subagents.errands.summarize import Summary

Controls = Sequence[discord.ui.Item[Any]]

_MOST_LINKS_PER_DECISION = 3


def search_replies(outcome: Outcome[SearchResult], controls: Controls) -> list[Reply]:
    """Return a search's matches, each with its place and its lines of code."""
    result = outcome.result
    heading = count(len(result.matches), "match", "matches") if result.matches else "No matches"
    lines = [f"**{heading}**"]
    for match in result.matches:
        lines.append(f"{plain(match.path, 300)}:{match.line}")
        lines.append(code_block(strip_colours(match.snippet)))
    searched = f"-# Searched for {plain(', '.join(result.terms), 400)}"
    return answer_replies("\n".join(lines), [searched, *_closing_notes(outcome)], controls=controls)


def summary_replies(outcome: Outcome[Summary], controls: Controls) -> list[Reply]:
    """Return a summary, and its decisions with links to the messages that made them."""
    result = outcome.result
    lines = [prose(result.summary)]
    if result.decisions:
        lines += ["", "**Decisions**"]
    for decision in result.decisions:
        links = (f"[message](<{link}>)" for link in decision.links[:_MOST_LINKS_PER_DECISION])
        lines.append(f"- {plain(decision.text, 400)} ({', '.join(links)})")
    return answer_replies("\n".join(lines), _closing_notes(outcome), controls=controls)


def explanation_replies(outcome: Outcome[Explanation], controls: Controls) -> list[Reply]:
    """Return an explanation and its fix. For a red branch, the commit to blame comes first."""
    result = outcome.result
    markup = prose(result.explanation)
    if result.fix:
        markup += f"\n\n**Fix**\n{prose(result.fix)}"
    if result.breakage:
        markup = f"{_blame_markup(blame(result.breakage, result.likely_commit))}\n\n{markup}"
    return answer_replies(markup, _closing_notes(outcome), controls=controls)


def _blame_markup(blamed: Blame) -> str:
    commit = blamed.commit
    # The angle brackets keep Discord from previewing the link.
    link = linked(f"`{commit.sha[:7]}`", f"<{commit.url}>" if commit.url else None)
    line = f"**{blamed.heading}:** {link} {plain(commit.subject, 150)}"
    if blamed.author:
        line += f" · {plain(blamed.author, 50)}"
    return f"{line}\n-# {blamed.basis}"


def _closing_notes(outcome: Outcome[Any]) -> list[str]:
    """Return the lines under an answer: what was read, notices, model, time and cost."""
    return [*reading_notes(outcome.result.read, outcome.result.unread), *small_print(outcome)]
