"""What `/repo`'s commands share: who may change things, what they see, and who else is reading."""

from dataclasses import replace

import discord

from bot.discord.access.servers import caller_of
from bot.discord.access.visibility import is_hidden
from bot.discord.interaction.bot import Interaction
from bot.discord.options.repositories import Choices, suggest_repositories
from subagents.base.errors import UsageError
from subagents.engine import Context


def is_admin(interaction: Interaction) -> bool:
    return caller_of(interaction.user, interaction.channel).is_admin


def require_admin(interaction: Interaction) -> str:
    """Return the server's id, or refuse someone who is not one of its admins.

    Call this before deferring, so that a refusal is private.
    """
    if not is_admin(interaction):
        raise UsageError("Only a server's admins can change its repositories. Ask one of them.")
    return str(interaction.guild_id)


async def without_bindings(context: Context) -> Context:
    """Return a context that sees all the server's repositories, whatever is bound.

    An admin has to see a repository in order to bind it.
    """
    return replace(context, scope=await context.engine.scope(context.caller, bound=False))


async def complete_for_admin(interaction: Interaction, typed: str) -> Choices:
    """Suggest any of the server's repositories to an admin, and none to others."""
    return (
        await suggest_repositories(interaction, typed, bound=False) if is_admin(interaction) else []
    )


def home_channel(interaction: Interaction) -> discord.abc.GuildChannel:
    """Return the channel whose bindings count here. For a thread that is its parent."""
    channel = interaction.channel
    home = channel.parent if isinstance(channel, discord.Thread) else channel
    if not isinstance(home, discord.abc.GuildChannel):
        raise UsageError("I cannot see this channel. Give me View Channel here, and try again.")
    return home


def why_channel_is_exposed(channel: discord.abc.GuildChannel) -> str | None:
    """Return why private code may not be safe in a channel, or None if it is known to be closed."""
    if is_hidden(channel):
        return "I cannot view this channel, so I cannot tell who reads it"
    if channel.permissions_for(channel.guild.default_role).view_channel:
        return "Everyone in this server can read this channel"
    return None
