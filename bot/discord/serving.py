"""Running the bot until it is told to stop."""

import asyncio
import signal

import aiohttp
import discord

from bot.discord.client import Gofer
from subagents.errors import GoferError, UsageError
from subagents.settings import Settings

_PORTAL = "the Bot page of your application at https://discord.com/developers/applications"


async def serve(settings: Settings) -> None:
    if not settings.discord_token:
        raise UsageError(f"DISCORD_TOKEN is not set: copy the token from {_PORTAL} into .env.")
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with Gofer(settings) as bot:
        running = asyncio.create_task(_connect(bot, settings.discord_token))
        stopping = asyncio.create_task(stop.wait())
        done, pending = await asyncio.wait([running, stopping], return_when="FIRST_COMPLETED")
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        done.pop().result()


async def _connect(bot: Gofer, token: str) -> None:
    try:
        await bot.start(token)
    except discord.LoginFailure:
        raise UsageError(
            f"Discord refused DISCORD_TOKEN: reset the token on {_PORTAL} and set the new one."
        ) from None
    except discord.PrivilegedIntentsRequired:
        raise UsageError(
            f"The Message Content intent is off: switch it on on {_PORTAL}, "
            "or unset GOFER_MESSAGE_CONTENT."
        ) from None
    except (OSError, aiohttp.ClientError, discord.HTTPException, discord.GatewayNotFound) as error:
        raise GoferError(
            f"Cannot reach Discord ({type(error).__name__}): check the network and try again."
        ) from None
