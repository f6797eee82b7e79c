"""Whom the bot serves. Anyone can invite a public bot, and this one reads private code."""

import asyncio
import time
from collections.abc import Collection

import discord

from subagents.base.concurrency import SharedTasks
from subagents.core.caller import Caller
from subagents.settings.schema import Settings

DEFAULT_ROLE = "Gofer"
# In GOFER_GUILD_IDS, the servers that an owner of the application owns or manages.
_OWNERS_SERVERS = "owner"
_MANAGERS_ONLY = "That needs the Manage Server permission. Ask someone who has it."
_MOST_ROLES_LISTED = 10
_CACHE_SERVED_SECONDS = 600
_CACHE_UNSERVED_SECONDS = 30
# This leaves time to answer within Discord's three seconds.
_LOOKUP_SECONDS = 2


class Access:
    """The check of whether the bot serves a server, and a person in that server."""

    def __init__(self, client: discord.Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        # By server: whether the server is served, and when that answer expires.
        self._cached_verdicts: dict[int, tuple[bool, float]] = {}
        self._lookups: SharedTasks[bool] = SharedTasks()

    @property
    def owners(self) -> set[int]:
        return owners_of(self._client.application) if self._client.application else set()

    async def refusal(
        self, user: discord.User | discord.Member, guild_id: int | None, *, managing: bool = False
    ) -> str | None:
        """Return why `user` is not served here and whom to ask, or None if they are served.

        `guild_id` is None in direct messages. With `managing`, the user needs the Manage Server
        permission instead of a team role.
        """
        if guild_id is None:
            if user.id in self.owners:
                return None
            return "I don't work in direct messages. Ask me in your team's server."
        try:
            is_served = await self.serves(guild_id)
        except (TimeoutError, discord.HTTPException):
            return "Discord did not tell me whose server this is. Try again in a moment."
        if not is_served or not isinstance(user, discord.Member):
            return f"I don't serve this server. Ask whoever runs me to {how_to_serve(guild_id)}."
        if managing:
            return None if user.guild_permissions.manage_guild else _MANAGERS_ONLY
        if user.guild_permissions.administrator or self._has_team_role(user):
            return None
        role_ids = self._settings.role_ids[:_MOST_ROLES_LISTED]
        roles = " or ".join(f"<@&{role_id}>" for role_id in role_ids)
        return (
            f"I serve this server's team only. Ask an admin for the {roles or DEFAULT_ROLE} role."
        )

    async def serves(self, guild_id: int) -> bool:
        """Return whether the bot serves a server. An answer from Discord is cached."""
        by_setting = is_served_by_setting(self._settings, guild_id)
        if by_setting is not None:
            return by_setting
        verdict, expires = self._cached_verdicts.get(guild_id, (False, 0.0))
        if time.monotonic() >= expires:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                verdict = await self._lookups.share(
                    guild_id, lambda: self._is_owners_server(guild_id)
                )
            lifetime = _CACHE_SERVED_SECONDS if verdict else _CACHE_UNSERVED_SECONDS
            self._cached_verdicts[guild_id] = (verdict, time.monotonic() + lifetime)
        return verdict

    async def _is_owners_server(self, guild_id: int) -> bool:
        """Return whether an owner of the application owns or manages a server."""
        guild = self._client.get_guild(guild_id)
        return guild is not None and await is_managed_by(guild, self.owners)

    def _has_team_role(self, member: discord.Member) -> bool:
        """Return whether a member has a role in GOFER_ROLE_IDS, or else the default role."""
        allowed = self._settings.role_ids
        if allowed:
            return "*" in allowed or any(str(role.id) in allowed for role in member.roles)
        return any(role.name.casefold() == DEFAULT_ROLE.casefold() for role in member.roles)


def is_served_by_setting(settings: Settings, guild_id: int) -> bool | None:
    """Return whether GOFER_GUILD_IDS allows a server, or None if that depends on its managers."""
    listed = settings.guild_ids or (_OWNERS_SERVERS,)
    if "*" in listed or str(guild_id) in listed:
        return True
    return None if _OWNERS_SERVERS in listed else False


async def is_managed_by(guild: discord.Guild, user_ids: Collection[int]) -> bool:
    """Return whether one of these users owns the server, or has Manage Server in it."""
    if guild.owner_id in user_ids:
        return True
    for user_id in user_ids:
        try:
            member = await guild.fetch_member(user_id)
        except discord.NotFound:
            continue
        if member.guild_permissions.manage_guild:
            return True
    return False


def how_to_serve(guild_id: int) -> str:
    """Return what the operator does to have a server served, as words that can follow "to"."""
    return f"add {guild_id} to GOFER_GUILD_IDS, as in {_OWNERS_SERVERS},{guild_id}, and restart"


def owners_of(application: discord.AppInfo) -> set[int]:
    """Return the ids of the application's owner, or of the members of its team."""
    if application.team is None:
        return {application.owner.id}
    accepted = discord.TeamMembershipState.accepted
    return {member.id for member in application.team.members if member.membership_state is accepted}


def caller_of(user: discord.User | discord.Member, channel: discord.abc.Snowflake | None) -> Caller:
    """Describe a Discord user in a channel as the engine's `Caller`."""
    member = user if isinstance(user, discord.Member) else None
    return Caller(
        user_id=str(user.id),
        name=user.display_name,
        guild_id=str(member.guild.id) if member else None,
        channel_id=str(channel.id) if channel else None,
        parent_channel_id=str(channel.parent_id) if isinstance(channel, discord.Thread) else None,
        role_ids=tuple(str(role.id) for role in member.roles) if member else (),
        is_admin=member is not None and member.guild_permissions.administrator,
    )


def discord_names(user: discord.User | discord.Member, *channels: object) -> dict[str, str]:
    """Return the names of a member's server, its roles and these channels, by `kind:ID`."""
    if not isinstance(user, discord.Member):
        return {}
    names = {f"server:{user.guild.id}": user.guild.name}
    for role in user.guild.roles:
        names[f"role:{role.id}"] = role.name
    for channel in channels:
        if isinstance(channel, discord.abc.GuildChannel | discord.Thread):
            names[f"channel:{channel.id}"] = channel.name
    return names
