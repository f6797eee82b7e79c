"""A simulated server with one channel, the bot and a visitor, served as a page on loopback."""

import os
from collections.abc import Callable

import discord
import simcord

from bot.demo.preview import LivePreview
from bot.demo.simulator import Simulator
from bot.demo.welcome import welcome
from bot.discord.client import Gofer
from bot.discord.messages.reply import message_arguments
from bot.logs import start_logging
from subagents.base.errors import UsageError
from subagents.settings import Settings


async def serve_channel(
    settings: Settings, *, on_samples: bool, port: int, announce: Callable[[str], None]
) -> None:
    """Serve the demo's page until cancelled, or until the visitor ends it there.

    `on_samples` says that the workspace holds the sample repositories, which changes the greeting.
    `announce` is called with the page's address once the page can be opened.
    """
    bot = Gofer(settings)
    start_logging(settings, bot.engine.redact)
    env = Simulator(bot)
    try:
        await env.start()
        channel, visitor = await _create_demo_server(env, bot, on_samples)
        page = LivePreview(env, channel, visitor, port)
        try:
            await page.__aenter__()
        except simcord.SetupError as error:
            cause = error.__cause__
            if not isinstance(cause, OSError):
                raise
            reason = os.strerror(cause.errno or 0)
            raise UsageError(f"Cannot use port {port} ({reason}). Leave out --port.") from None
        announce(page.url)
        await page.wait_closed()
    finally:
        await env.shutdown()
        await bot.engine.aclose()


async def _create_demo_server(
    env: simcord.Env, bot: Gofer, on_samples: bool
) -> tuple[simcord.ChannelHandle, simcord.MemberActor]:
    """Create the server, its channel and the visitor, and post the first messages."""
    guild = env.create_guild("Demo")
    admins = guild.create_role("Admin", permissions=discord.Permissions(administrator=True))
    visitor = guild.add_member(env.create_user("you"), roles=[admins])
    # The page shows one channel, so an answer in a thread would never be seen.
    no_threads = discord.PermissionOverwrite(create_public_threads=False)
    channel = guild.create_text_channel(
        "demo",
        topic="Simulated Discord, real bot",
        overwrites={guild.default_role: no_threads},
    )
    await env.settle()
    greeting = welcome(on_samples=on_samples, has_model=bot.engine.runner.has_model)
    await bot.get_partial_messageable(channel.id).send(**message_arguments(bot.engine, greeting))
    await visitor.slash(channel, "gitstatus")
    return channel, visitor
