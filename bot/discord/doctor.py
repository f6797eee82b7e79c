"""Asking Discord whether the token, the application and its servers are as the bot needs them."""

from typing import Any

import discord

from bot.discord.access.application import (
    INTENT_OFF,
    NO_TOKEN,
    PERMISSIONS,
    id_in,
    invite_url,
    may_read_messages,
    signed_in,
)
from bot.discord.access.servers import (
    how_to_serve,
    is_managed_by,
    is_served_by_setting,
    owners_of,
)
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count
from subagents.doctor import Check, failure
from subagents.settings import Settings

# Each may cost a request for every owner.
_MOST_SERVERS = 10


async def check_discord(settings: Settings) -> tuple[list[Check], str | None]:
    """The checks, and the invite link if the token tells which application it is for."""
    token = settings.discord_token
    if not token:
        return [Check("token", "failed", *NO_TOKEN)], None
    try:
        async with signed_in(token) as (client, application):
            checks = [
                Check("token", "ok", f"signs in as {client.user}"),
                _check_application(application),
                _check_intents(settings, application),
                *await _check_servers(settings, client, application),
            ]
    except GoferError as error:
        known = None if isinstance(error, UsageError) else id_in(token)
        return [failure("token", error)], invite_url(known) if known else None
    return checks, invite_url(application.id)


def _check_application(application: discord.AppInfo) -> Check:
    if application.interactions_endpoint_url:
        detail = "Discord sends its commands to a URL, so the bot would never get them."
        fix = "Clear Interactions Endpoint URL on the General Information page."
        return Check("application", "failed", detail, fix)
    if application.bot_require_code_grant:
        fix = "Switch off Requires OAuth2 Code Grant on the Bot page."
        return Check("application", "failed", "The invite link would not work.", fix)
    return Check("application", "ok", f"{application.name}, id {application.id}")


def _check_intents(settings: Settings, application: discord.AppInfo) -> Check:
    is_allowed = may_read_messages(application)
    if settings.message_content and not is_allowed:
        return Check("intents", "failed", *INTENT_OFF)
    if settings.message_content:
        return Check("intents", "ok", "Message Content is on")
    if is_allowed:
        detail = "Message Content is on in the Developer Portal, but Gofer does not ask for it."
        return Check("intents", "warning", detail, "Set GOFER_MESSAGE_CONTENT=true to use it.")
    return Check("intents", "ok", "no Message Content, which only reading a channel needs")


async def _check_servers(
    settings: Settings, client: discord.Client, application: discord.AppInfo
) -> list[Check]:
    # Unlike `fetch_guilds`, this keeps the bot's permissions in each.
    joined: list[Any] = await client.http.get_guilds(200, with_counts=False)
    if not joined:
        return [Check("servers", "warning", "The bot is in no server.", "Open the invite link.")]
    joined.sort(key=lambda guild: guild["id"] not in settings.guild_ids)
    checks = []
    checked = joined[:_MOST_SERVERS]
    for guild in checked:
        name = guild["name"]
        granted = discord.Permissions(int(guild["permissions"]))
        lacking = [right for right, is_lacking in PERMISSIONS & ~granted if is_lacking]
        guild_id = int(guild["id"])
        reason = await _why_unserved(settings, client, application, guild_id)
        if reason:
            fix = f"If its admins may read your code, {how_to_serve(guild_id)}."
            detail = f"The bot does not serve {name}: {reason}."
            checks.append(Check("servers", "warning", detail, fix))
        elif lacking and not granted.administrator:
            rights = ", ".join(lacking).replace("read_messages", "view_channels")
            detail = f"In {name} the bot lacks {rights.replace('_', ' ').title()}."
            checks.append(Check("servers", "warning", detail, "Open the invite link again."))
    rest = f"; {len(joined) - len(checked)} more not checked" if joined != checked else ""
    return checks or [Check("servers", "ok", f"serves {count(len(checked), 'server')}{rest}")]


async def _why_unserved(
    settings: Settings, client: discord.Client, application: discord.AppInfo, guild_id: int
) -> str | None:
    by_setting = is_served_by_setting(settings, guild_id)
    if by_setting is not None:
        return None if by_setting else "GOFER_GUILD_IDS leaves it out"
    guild = await client.fetch_guild(guild_id, with_counts=False)
    if await is_managed_by(guild, owners_of(application)):
        return None
    return "the application's owner neither owns nor manages it"
