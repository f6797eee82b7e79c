"""The doctor's checks of the Discord token, the application and its servers."""

from typing import Any

import discord

from bot.discord.access.application import (
    INTENT_OFF,
    NO_TOKEN,
    PERMISSIONS,
    bot_id_in_token,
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

# Checking a server may cost a request for every owner.
_MOST_SERVERS = 10
# Discord lists at most this many servers in one request.
_SERVERS_PER_REQUEST = 200


async def check_discord(settings: Settings) -> tuple[list[Check], str | None]:
    """Return the checks and the invite link, which is None if the application's id is unknown."""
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
        is_token_refused = isinstance(error, UsageError)
        application_id = None if is_token_refused else bot_id_in_token(token)
        return [failure("token", error)], invite_url(application_id) if application_id else None
    return checks, invite_url(application.id)


def _check_application(application: discord.AppInfo) -> Check:
    """Check the Developer Portal settings that would keep the bot from working."""
    if application.interactions_endpoint_url:
        detail = "Discord sends its commands to a URL, so the bot would never get them."
        fix = "Clear Interactions Endpoint URL on the General Information page."
        return Check("application", "failed", detail, fix)
    if application.bot_require_code_grant:
        fix = "Switch off Requires OAuth2 Code Grant on the Bot page."
        return Check("application", "failed", "The invite link would not work.", fix)
    return Check("application", "ok", f"{application.name}, id {application.id}")


def _check_intents(settings: Settings, application: discord.AppInfo) -> Check:
    """Check that GOFER_MESSAGE_CONTENT agrees with the Developer Portal."""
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
    """Return a warning for each server that is not served or gives the bot too few rights."""
    # Unlike `fetch_guilds`, this request keeps the bot's permissions in each server.
    joined: list[Any] = await client.http.get_guilds(_SERVERS_PER_REQUEST, with_counts=False)
    if not joined:
        return [Check("servers", "warning", "The bot is in no server.", "Open the invite link.")]
    # The servers that GOFER_GUILD_IDS lists are checked first.
    joined.sort(key=lambda guild: guild["id"] not in settings.guild_ids)
    checked = joined[:_MOST_SERVERS]
    warnings = []
    for guild in checked:
        guild_id = int(guild["id"])
        reason = await _why_unserved(settings, client, application, guild_id)
        missing = _missing_permissions(discord.Permissions(int(guild["permissions"])))
        if reason:
            fix = f"If its admins may read your code, {how_to_serve(guild_id)}."
            detail = f"The bot does not serve {guild['name']}: {reason}."
            warnings.append(Check("servers", "warning", detail, fix))
        elif missing:
            detail = f"In {guild['name']} the bot lacks {missing}."
            warnings.append(Check("servers", "warning", detail, "Open the invite link again."))
    if warnings:
        return warnings
    detail = f"serves {count(len(checked), 'server')}"
    if len(joined) > len(checked):
        detail += f"; {len(joined) - len(checked)} more not checked"
    return [Check("servers", "ok", detail)]


def _missing_permissions(granted: discord.Permissions) -> str:
    """List the permissions that the bot needs and lacks, by the names that Discord shows."""
    if granted.administrator:
        return ""
    missing = [right for right, is_missing in PERMISSIONS & ~granted if is_missing]
    # discord.py still calls View Channels by its old name.
    return ", ".join(missing).replace("read_messages", "view_channels").replace("_", " ").title()


async def _why_unserved(
    settings: Settings, client: discord.Client, application: discord.AppInfo, guild_id: int
) -> str | None:
    """Return why the bot does not serve a server, or None if it does."""
    by_setting = is_served_by_setting(settings, guild_id)
    if by_setting is not None:
        return None if by_setting else "GOFER_GUILD_IDS leaves it out"
    guild = await client.fetch_guild(guild_id, with_counts=False)
    if await is_managed_by(guild, owners_of(application)):
        return None
    return "the application's owner neither owns nor manages it"
