"""The rounds in which conversations hear of their pull requests, and checkouts expire."""

import asyncio
import logging
from functools import partial

from discord.ext import tasks

from bot.discord.interaction.feature import Feature
from bot.discord.live.conversation_channel import channel_of
from subagents.base.errors import sentence_for
from subagents.conversations.upkeep import look_after

log = logging.getLogger(__name__)


class Upkeep(Feature):
    async def cog_load(self) -> None:
        self._turn = asyncio.Lock()
        self.rounds.change_interval(seconds=self.bot.settings.mirror_fetch_seconds)

    async def cog_unload(self) -> None:
        self.rounds.cancel()

    @Feature.listener()
    async def on_ready(self) -> None:
        if not self.rounds.is_running():
            self.rounds.start()

    @tasks.loop()
    async def rounds(self) -> None:
        try:
            await self.make_round()
        except Exception as error:  # One bad round must not end them for good.
            log.warning("Checkouts were not looked after. %s", sentence_for(error))

    async def make_round(self) -> None:
        async with self._turn:
            if self.bot.engine.database.exists:
                await look_after(self.bot.engine, partial(channel_of, self.bot))
