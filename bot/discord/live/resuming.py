"""Speaking for someone who is not typing a command now, such as after a restart."""

import discord

from bot.discord.access.visibility import HiddenChannel, can_view, is_hidden
from bot.discord.interaction.bot import BaseBot
from bot.discord.live.destination import Destination, Posted
from subagents.base.errors import Denied
from subagents.engine import Context


async def resumed(
    bot: BaseBot, guild_id: str | None, user_id: str, posted: Posted
) -> tuple[Destination, Context] | None:
    """With their permissions as they are now. None if the server is not this process's at present.

    Raises Denied, NotFound or Forbidden if they, or the channel, are no longer served.
    """
    guild = bot.get_guild(int(guild_id)) if guild_id else None
    if guild_id and guild is None:
        return None
    channel = await bot.fetch_channel(posted.channel_id)
    user = await (guild.fetch_member if guild else bot.fetch_user)(int(user_id))
    refusal = await bot.access.refusal(user, guild.id if guild else None)
    if refusal:
        raise Denied(refusal)
    if is_hidden(channel):
        raise HiddenChannel
    is_direct = isinstance(channel, discord.abc.PrivateChannel)
    if isinstance(user, discord.Member) and not is_direct and not await can_view(user, channel):
        raise Denied("They can no longer see this channel.")
    destination = Destination(bot, user, posted.channel_id)
    destination.private = posted.private
    return destination, await bot.context_for(user, channel)
