"""SimCord is made for tests. These changes fit it to a person who watches."""

import asyncio
import contextvars
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import simcord
from simcord.preview._markdown import _FIELD_POLICIES

from bot.discord.client import Gofer
from bot.discord.live.approval import open_questions

_REPLY_SECONDS, _SPELL_SECONDS, _POLL_SECONDS = 600, 5, 0.1
# After a click, its question takes a moment to go.
_POLLS_TO_BE_SURE = 5


class RealTimeEnv(simcord.Env):
    """SimCord holds a timer back until the bot is idle, so no time limit could end a wait."""

    def _schedule_timer(self, record: Any, *details: Any) -> None:
        # It would keep every cancelled time limit, in a list that it searches for each callback.
        known = self._work.callbacks
        known[:] = [one for one in known if not (one.handle and one.handle.cancelled())]
        super()._schedule_timer(record, *details)
        # Without a real handle it waits on purpose, as a regular round does, for `advance_time`.
        if (held_back := record.real_handle) and self._runtime:
            held_back.cancel()
            record.real_handle = self._runtime.call_at(
                held_back.when(), self._fire, record, context=contextvars.Context()
            )

    def _fire(self, record: Any) -> None:
        if not record.handle.cancelled():
            record.handle._run()


class Simulator(RealTimeEnv):
    def __init__(self, bot: Gofer) -> None:
        super().__init__(bot, settle_timeout=_REPLY_SECONDS)
        self._questions = open_questions(bot.engine)
        self.backend.clock = _WallClock()  # type: ignore[assignment]
        self.backend.bot_user.name = "Gofer"
        # Otherwise the page shows the `-#` of a card's small print as it is typed.
        _FIELD_POLICIES["embed_description"]["subtext"] = True

    async def _settle_internal(self, **_: Any) -> None:
        """The page is drawn when this returns: once the bot is idle, or waits for an approval."""
        patience = asyncio.timeout(None)
        watching = asyncio.create_task(self._end_at_a_question(patience))
        try:
            with suppress(TimeoutError):
                async with patience:
                    await self._wait_until_idle()
        finally:
            watching.cancel()

    async def _wait_until_idle(self) -> None:
        # In short spells: SimCord waits for every timer that would fire within one.
        while True:
            with suppress(TimeoutError):
                return await super()._settle_internal(timeout=_SPELL_SECONDS)

    async def _end_at_a_question(self, patience: asyncio.Timeout) -> None:
        polls = 0
        while polls < _POLLS_TO_BE_SURE:
            await asyncio.sleep(_POLL_SECONDS)
            polls = polls + 1 if any(it.posted for it in self._questions.values()) else 0
        patience.reschedule(0)


class _WallClock:
    """In place of SimCord's, which stands still: every reply would seem to take no time."""

    def __init__(self) -> None:
        self._started = time.perf_counter()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def now(self) -> datetime:
        return datetime.now(UTC)

    def advance(self, seconds: float) -> None:
        """It moves by itself."""
