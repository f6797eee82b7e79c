"""Keeps the mirrors fetched while the bot runs."""

import logging

from discord.ext import tasks

from bot.discord.feature import Feature
from subagents.errors import GoferError
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.schedule import make_round, prepare_status

log = logging.getLogger(__name__)

_ROUND_SECONDS = 15


class Fetching(Feature):
    async def cog_load(self) -> None:
        fetcher = self.bot.engine.service(Fetcher)
        fetcher.is_scheduled = True
        fetcher.listeners.append(prepare_status)
        interval = min(_ROUND_SECONDS, self.bot.settings.mirror_fetch_seconds)
        self.rounds.change_interval(seconds=interval)
        self.rounds.start()

    async def cog_unload(self) -> None:
        self.rounds.cancel()

    @tasks.loop()
    async def rounds(self) -> None:
        # The first comes at once, when the bot is busy connecting.
        if self.rounds.current_loop:
            try:
                await make_round(self.bot.engine)
            except GoferError as error:
                log.warning("Mirrors were not fetched: %s", error)
