"""An answer of any length as messages, with its notices and footer on the last one."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CONTENT, plain, size
from bot.discord.messages.reply import Reply
from bot.discord.messages.splitting import split_markup
from bot.phrases import footer
from subagents.core.outcome import Outcome

MAX_MESSAGES = 3
# Redaction on the way out can lengthen a message a little.
_LIMIT = MAX_CONTENT - 60
_LONGEST_NOTICE = 300
_LONGEST_FOOTER = 200


def small_print(outcome: Outcome[Any]) -> list[str]:
    """Return the lines of markup that end an answer: notices, then model, time and cost."""
    notices = [f"-# {plain(notice, _LONGEST_NOTICE)}" for notice in outcome.notices]
    return [*notices, f"-# {plain(footer(outcome.usage, outcome.seconds), _LONGEST_FOOTER)}"]


def answer_replies(
    markup: str,
    notes: Sequence[str] = (),
    *,
    controls: Sequence[discord.ui.Item[Any]] = (),
    original: str | None = None,
) -> list[Reply]:
    """Split an answer into replies, with the notes and controls on the last.

    `markup` and `notes` must be safe already: see `prose` and `plain`.

    A very long answer becomes its opening and a file, which holds `original` if that is given.
    """
    messages = split_markup(markup, _LIMIT)
    files = {}
    if len(messages) > MAX_MESSAGES:
        # Keep only an opening of at most half a message.
        messages = split_markup(messages[0], _LIMIT // 2)[:1]
        notes = ["-# The whole answer is in the file.", *notes]
        files = {"answer.md": original or markup}
    for ending in split_markup("\n".join(notes), _LIMIT):
        if messages and size(messages[-1]) + size(ending) < _LIMIT:
            messages[-1] += f"\n{ending}"
        else:
            messages.append(ending)
    *earlier, last = messages or ["(no text)"]
    return [*map(Reply, earlier), Reply(last, controls=controls, files=files)]
