"""What `/repo`'s commands share: who may change things, what they see, and who else is reading."""

from dataclasses import replace

import discord

from bot.discord.access.servers import caller_of
from bot.discord.access.visibility import is_hidden
from bot.discord.interaction.bot import Interaction
from bot.discord.options.repositories import Choices, suggest
from subagents.base.errors import UsageError
from subagents.engine import Context


def is_admin(interaction: Interaction) -> bool:
    return caller_of(interaction.user, interaction.channel).is_admin


def admins_server(interaction: Interaction) -> str:
    """The server's id. Call it before deferring, so that a refusal is private."""
    if not is_admin(interaction):
        raise UsageError("Only a server's admins can change its repositories. Ask one of them.")
    return str(interaction.guild_id)


async def beyond_bindings(context: Context) -> Context:
    """For an admin, who has to see a repository in order to bind it."""
    return replace(context, scope=await context.engine.scope(context.caller, bound=False))


async def complete_for_admin(interaction: Interaction, typed: str) -> Choices:
    return await suggest(interaction, typed, bound=False) if is_admin(interaction) else []


def home_channel(interaction: Interaction) -> discord.abc.GuildChannel:
    """The channel whose bindings count here: a thread has its parent's."""
    channel = interaction.channel
    home = channel.parent if isinstance(channel, discord.Thread) else channel
    if not isinstance(home, discord.abc.GuildChannel):
        raise UsageError("I cannot see this channel. Give me View Channel here, and try again.")
    return home


def exposure_of(channel: discord.abc.GuildChannel) -> str | None:
    """Return why private code may not be safe in a channel, or None if it is known to be closed."""
    if is_hidden(channel):
        return "I cannot view this channel, so I cannot tell who reads it"
    if channel.permissions_for(channel.guild.default_role).view_channel:
        return "Everyone in this server can read this channel"
    return None
