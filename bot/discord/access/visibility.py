"""Who can see a channel. The bot has no list of members to go by."""

import discord

from subagents.base.errors import Denied

_RIGHTS_TO_READ = ("view_channel", "read_message_history")
_OBFUSCATED_NAME = "___hidden___"


class HiddenChannel(Denied):
    """The bot was asked to work in a channel that it may not view."""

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
    # discord.py drops the flag that marks an obfuscated channel, so only the name gives it away.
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
    """Return whether everyone who can view `here` may read the history of `there`.

    The answer is True only if that holds for any member, whichever roles they have.
    """
    if is_hidden(here) or is_hidden(there):
        return False
    if here.id == there.id:
        return True
    bots_ids = _bots_own_ids(here.guild)
    for role in here.guild.roles:
        if role.id in bots_ids or not here.permissions_for(role).view_channel:
            continue
        allowed_there = there.permissions_for(role)
        if not (allowed_there.view_channel and allowed_there.read_message_history):
            return False
    return all(_overwrites_keep_right(here, there, right) for right in _RIGHTS_TO_READ)


def _overwrites_keep_right(
    here: discord.abc.GuildChannel, there: discord.abc.GuildChannel, right: str
) -> bool:
    """Return whether the channels' overwrites leave every viewer of `here` a right in `there`."""
    guild = here.guild
    let_in_here = _overwritten_ids(here, "view_channel", allowed=True)
    kept_out_here = _overwritten_ids(here, "view_channel", allowed=False)
    granted_there = _overwritten_ids(there, right, allowed=True)
    denied_there = _overwritten_ids(there, right, allowed=False)

    everyone_has_right = getattr(there.overwrites_for(guild.default_role), right)
    if everyone_has_right is None:
        everyone_has_right = getattr(guild.default_role.permissions, right)
    members_let_in = {target_id for target_id in let_in_here if guild.get_role(target_id) is None}
    # Unless @everyone has the right there, each member who is let in here by name needs a grant.
    if not everyone_has_right and not members_let_in <= granted_there:
        return False
    # Whoever is denied the right there must be kept out here too.
    if not denied_there <= kept_out_here:
        return False
    # Someone who is let in here by one role may be kept out there by another. So if any role is
    # denied there, all who are let in here need a grant there.
    denies_a_role = any(guild.get_role(target_id) for target_id in denied_there)
    return not denies_a_role or let_in_here <= granted_there


def _overwritten_ids(channel: discord.abc.GuildChannel, right: str, *, allowed: bool) -> set[int]:
    """Return the roles and members whom a channel allows or denies a right.

    The bot and @everyone are left out.
    """
    ids = {
        target.id
        for target, overwrite in channel.overwrites.items()
        if getattr(overwrite, right) is allowed
    }
    return ids - _bots_own_ids(channel.guild) - {channel.guild.default_role.id}


def _bots_own_ids(guild: discord.Guild) -> set[int]:
    """Return the ids of the bot and of the role that Discord made for it."""
    return {guild.me.id, guild.self_role.id} if guild.self_role else {guild.me.id}
