"""Deleting old data while the bot runs."""

import asyncio
import logging

from bot.discord.interaction.feature import Feature
from subagents.admin.retention import SWEEP_SECONDS

log = logging.getLogger(__name__)

_FIRST_SWEEP_SECONDS = 600


class Sweeping(Feature):
    async def cog_load(self) -> None:
        self._sweeping = asyncio.create_task(self._keep_sweeping())

    async def cog_unload(self) -> None:
        self._sweeping.cancel()
        await asyncio.wait([self._sweeping])

    async def _keep_sweeping(self) -> None:
        await asyncio.sleep(_FIRST_SWEEP_SECONDS)
        while True:
            try:
                await self.bot.engine.retention.sweep()
            except Exception:  # One bad hour must not end retention for good.
                log.exception("Old data was not deleted.")
            await asyncio.sleep(SWEEP_SECONDS)
