"""Keeps the mirrors fetched while the bot runs."""

import logging
from contextlib import suppress

from discord.ext import tasks

from bot.discord.interaction.feature import Feature
from subagents.base.errors import GitError, GoferError
from subagents.mirrors.mirror import Mirror

log = logging.getLogger(__name__)

_ROUND_SECONDS = 15


class Fetching(Feature):
    async def cog_load(self) -> None:
        fetcher = self.bot.engine.mirrors.fetcher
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
                await self.bot.engine.mirrors.make_round()
            except GoferError as error:
                log.warning("Mirrors were not fetched: %s", error)


async def prepare_status(mirror: Mirror) -> None:
    """Work out a changed mirror's branches now, so that nobody has to wait for it."""
    with suppress(GitError):  # Whoever asks is told.
        await mirror.status()
