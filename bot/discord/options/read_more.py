"""The "Read the rest" button. Its handler does the work inside `claim_memo`."""

from typing import Any

import discord

from bot.discord.messages.markup import plain
from bot.discord.messages.reply import button
from bot.phrases.unread import not_read, price_of
from subagents.engine import Context
from subagents.inputs.memos import keep_memo
from subagents.runner.sizing import Unread

_LONGEST_NOTE = 400


async def read_more_button(
    context: Context, unread: Unread | None, action: str, state: dict[str, Any]
) -> list[discord.ui.Button[Any]]:
    """Return a list with the Read the rest button, or an empty one if no run would read more.

    The handler of `action` gets the id of a memo that holds `state`.
    """
    if unread is None or not unread.model_calls:
        return []
    return [button(f"Read the rest ({price_of(unread)})", action, await keep_memo(context, state))]


def reading_notes(read: str, unread: Unread | None) -> list[str]:
    """Return lines of markup that say what was read and what was not."""
    warning = [f"⚠️ {plain(not_read(unread), _LONGEST_NOTE)}"] if unread else []
    return [*warning, f"-# Read {plain(read, _LONGEST_NOTE)}"]
