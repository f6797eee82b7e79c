"""What the commands share that have Gofer post in a channel later."""

import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.messages.markup import plain
from bot.phrases import short_list
from subagents.base.errors import UsageError

_MOST_REPOSITORIES_LISTED = 10
_LONGEST_LIST = 500


def require_posting(interaction: Interaction) -> None:
    """Raise UsageError unless the bot may post in this channel of its own accord.

    A command's reply needs no permission in the channel, but a later message does.
    """
    if interaction.guild_id is None:
        raise UsageError(
            "I can post alerts and scheduled messages only in a server. "
            "Run this command in the server channel that should get them."
        )
    granted = interaction.app_permissions
    in_thread = isinstance(interaction.channel, discord.Thread)
    may_send = granted.send_messages_in_threads if in_thread else granted.send_messages
    may_post = granted.view_channel and may_send and granted.embed_links and granted.attach_files
    if not may_post:
        raise UsageError(
            "I may not post here. Ask an admin to give me View Channel, Send Messages, "
            "Embed Links and Attach Files in this channel."
        )


def describe_repositories(names: list[str] | None) -> str:
    """Return the repositories of a subscription or a schedule as markup. None means all."""
    if not names:
        return "every repository that this channel sees"
    return plain(short_list(names, _MOST_REPOSITORIES_LISTED), _LONGEST_LIST)
