"""Running the bot until it is cancelled."""

import asyncio
import gc
import logging
import sys

import discord

from bot.discord.access.application import INTENT_OFF, NO_TOKEN, discord_failures, invite_url
from bot.discord.client import Gofer
from bot.health import keep_health_file_fresh
from bot.logs import start_logging
from subagents.base.errors import GoferError, UsageError
from subagents.monitoring.monitors import load_telemetry
from subagents.preload import import_own_code
from subagents.settings import Settings

log = logging.getLogger(__name__)

_SHARDING_REQUIRED = 4011
# Discord accepts only one new session in this time.
_SECONDS_BETWEEN_SESSIONS = 5
_THREAD_SWITCH_SECONDS = 0.001


async def serve(settings: Settings) -> None:
    """Run the bot until cancelled. It connects anew when Discord asks for more shards."""
    while True:
        async with Gofer(settings) as bot:
            start_logging(settings, bot.engine.redact)
            try:
                return await _connect(bot)
            except _NeedsShards:
                log.warning("Discord asks for more shards, so the bot is connecting again.")
            except GoferError:
                raise
            except Exception:
                log.exception("The bot stopped unexpectedly.")
                raise GoferError("The bot stopped on a bug. Its log has the cause.") from None
        await asyncio.sleep(_SECONDS_BETWEEN_SESSIONS)


async def keep_loop_responsive() -> None:
    """Set the process up so that no import, garbage collection or busy thread holds the loop."""
    await asyncio.to_thread(lambda: list(import_own_code()))
    # A full collection of the libraries' objects would take a third of a second.
    gc.freeze()
    # Beside a busy thread, the loop waits this long after each of its system calls.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)


class _NeedsShards(Exception):
    """Discord has closed the connection because the bot has too few shards."""


async def _connect(bot: Gofer) -> None:
    """Sign in and stay connected, and keep the health file fresh meanwhile."""
    settings = bot.settings
    for warning in settings.warnings:
        log.warning("%s", warning)
    if not settings.discord_token:
        raise UsageError(" ".join(NO_TOKEN))
    if settings.otlp_endpoint:
        await load_telemetry()
    heartbeat = asyncio.create_task(keep_health_file_fresh(settings.home, lambda: bot.is_connected))
    try:
        with discord_failures():
            await bot.login(settings.discord_token)
            log.info("To add the bot to a server, open %s", invite_url(bot.application_id or 0))
            await keep_loop_responsive()
            await bot.connect()
    except discord.PrivilegedIntentsRequired:
        raise UsageError(" ".join(INTENT_OFF)) from None
    except discord.ConnectionClosed as closed:
        if closed.code == _SHARDING_REQUIRED:
            raise _NeedsShards from None
        raise GoferError(
            f"Discord closed the connection for good (code {closed.code}). Run gofer doctor."
        ) from None
    finally:
        heartbeat.cancel()
        await asyncio.wait([heartbeat])
