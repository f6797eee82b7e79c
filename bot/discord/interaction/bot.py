"""The bot as its features know it. `client` adds the features and the connection."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import discord
from discord.ext import commands

from bot.discord.access.servers import Access, caller_of, discord_names
from bot.discord.reading.history import ChannelReader, recent_messages
from subagents.background import Background
from subagents.engine import Context, Engine
from subagents.settings import Settings


class BaseBot(commands.Bot):
    """A bot with Gofer's engine, its access rules and the handlers of its buttons."""

    # The jobs and the rounds. They are set up when the bot signs in.
    background: Background

    def __init__(self, settings: Settings, **options: Any) -> None:
        super().__init__(**options)
        self.settings = settings
        self.engine = Engine(settings)
        self.access = Access(self, settings)
        # The handlers of buttons, menus and forms, by the name in their ids.
        self.actions: dict[str, Callable[[Interaction, str], Awaitable[None]]] = {}

    async def context_for(
        self, user: discord.User | discord.Member, channel: discord.abc.Snowflake | None
    ) -> Context:
        """Return the context of a run that `user` starts in `channel`."""
        context = await self.engine.context(caller_of(user, channel))
        recent = partial(recent_messages, user, channel)
        reader = ChannelReader(user, channel, self.settings.message_content) if channel else None
        return replace(
            context, recent_messages=recent, channel=reader, names=discord_names(user, channel)
        )


Interaction = discord.Interaction[BaseBot]
