"""Whether all who see one channel may read another. The bot has no list of members to go by."""

import discord

_TO_READ = ("view_channel", "read_message_history")


def all_may_read(here: discord.abc.GuildChannel, there: discord.abc.GuildChannel) -> bool:
    """True only if that holds for any member, whichever roles they have."""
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
