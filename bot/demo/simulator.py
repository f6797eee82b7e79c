"""SimCord is made for tests. These changes fit it to a person who watches."""

import asyncio
import contextvars
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import simcord
from simcord.preview._markdown import _FIELD_POLICIES

from bot.discord.client import Gofer

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.02


class RealTimeEnv(simcord.Env):
    """SimCord holds a timer back until the bot is idle, so no time limit could end a wait."""

    def _schedule_timer(self, record: Any, *details: Any) -> None:
        # It would keep every cancelled time limit, in a list that it searches for each callback.
        known = self._work.callbacks
        known[:] = [one for one in known if not (one.handle and one.handle.cancelled())]
        super()._schedule_timer(record, *details)
        # Without a real handle it waits on purpose, as a regular round does, for `advance_time`.
        held_back = record.real_handle
        if held_back and self._runtime:
            held_back.cancel()
            record.real_handle = self._runtime.call_at(
                held_back.when(), self._fire, record, context=contextvars.Context()
            )

    def _fire(self, record: Any) -> None:
        if not record.handle.cancelled():
            record.handle._run()


class Simulator(RealTimeEnv):
    """A visitor's action is over once the bot has heard it, so the next need not wait for a run."""

    def __init__(self, bot: Gofer) -> None:
        super().__init__(bot, settle_timeout=_PATIENCE_SECONDS)
        self.backend.clock = _WallClock()  # type: ignore[assignment]
        self.backend.bot_user.name = "Gofer"
        # Otherwise the page shows the `-#` of a card's small print as it is typed.
        _FIELD_POLICIES["embed_description"]["subtext"] = True
        self._interaction: Any = None
        self._register_dispatch_observer(partial(setattr, self, "_interaction"))

    def _schedule_timer(self, record: Any, *details: Any) -> None:
        """Have the pause between two rounds end by itself, since nobody advances the time here."""
        super()._schedule_timer(record, *details)
        if record.real_handle is None and self._runtime and self._loop:
            when = self._loop.time() + record.when - self._virtual_time
            self._runtime.call_at(when, self._fire, record, context=contextvars.Context())

    async def _settle_internal(self, *, dispatch: str | None = None, **limits: Any) -> None:
        if dispatch is None:
            with suppress(TimeoutError):  # Rounds that follow closely leave no idle moment.
                await super()._settle_internal(**limits)
        elif dispatch == "INTERACTION_CREATE":
            # The page needs the first response: it may be a form, or a list of suggestions.
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    while not self._interaction.responded:
                        await asyncio.sleep(_POLL_SECONDS)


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
