"""Who can see a channel. The bot has no list of members to go by."""

import discord

from subagents.base.errors import Denied

_TO_READ = ("view_channel", "read_message_history")
_OBFUSCATED_NAME = "___hidden___"


class HiddenChannel(Denied):
    def __init__(self) -> None:
        super().__init__("I cannot see this channel. Give me View Channel here, and try again.")


def is_hidden(channel: object) -> bool:
    """Return whether the bot cannot view a server's channel, or a thread's parent.

    Discord obfuscates such a channel, so its permissions say nothing about who may see it.
    """
    if isinstance(channel, discord.Thread):
        return channel.parent is None or is_hidden(channel.parent)
    if not isinstance(channel, discord.abc.GuildChannel):
        return False
    # discord.py drops the flag that marks it, which leaves its name to go by.
    if channel.name == _OBFUSCATED_NAME:
        return True
    return not channel.permissions_for(channel.guild.me).view_channel


async def can_view(member: discord.Member, channel: object) -> bool:
    """Return whether a member is known to see a server's channel or thread."""
    if not isinstance(channel, discord.abc.GuildChannel | discord.Thread) or is_hidden(channel):
        return False
    allowed = channel.permissions_for(member)
    if not allowed.view_channel:
        return False
    # A private thread has its parent's permissions, but only its members and moderators see it.
    if isinstance(channel, discord.Thread) and channel.is_private() and not allowed.manage_threads:
        try:
            await channel.fetch_member(member.id)
        except discord.NotFound:
            return False
    return True


def all_may_read(here: discord.abc.GuildChannel, there: discord.abc.GuildChannel) -> bool:
    """True only if that holds for any member, whichever roles they have."""
    if is_hidden(here) or is_hidden(there):
        return False
    if here.id == there.id:
        return True
    guild = here.guild
    own = {guild.me.id, guild.self_role and guild.self_role.id}
    for role in guild.roles:
        is_here = role.id not in own and here.permissions_for(role).view_channel
        if is_here and not all(getattr(there.permissions_for(role), it) for it in _TO_READ):
            return False

    def exceptions(channel: discord.abc.GuildChannel, right: str, value: bool) -> set[int]:
        """The roles and members whom the channel grants that right, or denies it."""
        found = {
            who.id for who, rule in channel.overwrites.items() if getattr(rule, right) is value
        }
        return found - own - {guild.id}

    let_in, kept_out = (exceptions(here, "view_channel", value) for value in (True, False))
    members = {id for id in let_in if guild.get_role(id) is None}
    for right in _TO_READ:
        granted, denied = (exceptions(there, right, value) for value in (True, False))
        default = getattr(there.overwrites_for(guild.default_role), right)
        is_default = getattr(guild.default_role.permissions, right) if default is None else default
        if not (is_default or members <= granted):
            return False
        # Someone who is let in here by one role may be kept out there by another.
        denied_roles = {id for id in denied if guild.get_role(id)}
        if not denied <= kept_out or (denied_roles and not let_in <= granted):
            return False
    return True
