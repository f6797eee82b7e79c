"""Changes that fit SimCord, which is made for tests, to a person who watches."""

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
    """A SimCord environment whose timers fire in real time.

    SimCord itself holds a timer back until the bot is idle, so no time limit could end a wait.
    """

    def _schedule_timer(self, record: Any, *details: Any) -> None:
        """Schedule a timer as SimCord does, but have it fire even while the bot is busy."""
        # SimCord would keep every cancelled timer, in a list that it searches for each callback.
        callbacks = self._work.callbacks
        callbacks[:] = [
            callback
            for callback in callbacks
            if not (callback.handle and callback.handle.cancelled())
        ]
        super()._schedule_timer(record, *details)
        # A timer with no real handle, such as a round's, waits on purpose for `advance_time`.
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
    """The demo's Discord.

    A visitor's action is over once the bot has heard it, so the next action need not wait for a
    run.
    """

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
        """Wait only for as long as the page needs after the event `dispatch`.

        For an interaction that is until its first response. With no event, it is until the bot is
        idle.
        """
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
    """The real time. SimCord's clock stands still, so every reply would seem to take no time."""

    def __init__(self) -> None:
        self._started = time.perf_counter()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def now(self) -> datetime:
        return datetime.now(UTC)

    def advance(self, seconds: float) -> None:
        """Do nothing, since this clock moves by itself."""
