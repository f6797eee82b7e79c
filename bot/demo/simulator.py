"""Changes that fit SimCord, which is made for tests, to a person who watches."""

import asyncio
import contextvars
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import simcord
from simcord._dpy_internals import real_monotonic
from simcord.preview._markdown import _FIELD_POLICIES

from bot.discord.client import Gofer

_SETTLE_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.02


class RealTimeEnv(simcord.Env):
    """A SimCord environment whose timers fire in real time.

    SimCord itself holds a timer back until the bot is idle, so no time limit could end a wait.
    """

    def _schedule_timer(self, record: Any, *details: Any) -> None:
        """Schedule a timer as SimCord does, but have it fire even while the bot is busy."""
        # Drop cancelled timers. SimCord would keep them all, in a list that it searches for each
        # callback.
        callbacks = self._work.callbacks
        callbacks[:] = [
            callback
            for callback in callbacks
            if not (callback.handle and callback.handle.cancelled())
        ]
        super()._schedule_timer(record, *details)
        # Replace SimCord's timer by one that does not wait for an idle bot. A timer with no real
        # handle, such as the pause between background rounds, waits on purpose for `advance_time`.
        simcord_timer = record.real_handle
        if simcord_timer and self._runtime:
            simcord_timer.cancel()
            record.real_handle = self._runtime.call_at(
                simcord_timer.when(), self._fire, record, context=contextvars.Context()
            )

    def _fire(self, record: Any) -> None:
        """Run a timer's callback, unless the timer has been cancelled."""
        if not record.handle.cancelled():
            record.handle._run()


class Simulator(RealTimeEnv):
    """The demo's Discord.

    A visitor's action is over once the bot has heard it, so the next action need not wait for a
    run.
    """

    def __init__(self, bot: Gofer) -> None:
        super().__init__(bot, settle_timeout=_SETTLE_TIMEOUT_SECONDS)
        self.backend.clock = _WallClock()  # type: ignore[assignment]
        self.backend.bot_user.name = "Gofer"
        # Have the page draw `-#` lines in an embed as small print, not as the literal characters.
        _FIELD_POLICIES["embed_description"]["subtext"] = True
        # SimCord passes each new interaction to the observer, which stores it here.
        self._interaction: Any = None
        self._register_dispatch_observer(partial(setattr, self, "_interaction"))

    def _schedule_timer(self, record: Any, *details: Any) -> None:
        """Schedule a timer, and have it fire by itself even if it would wait for `advance_time`.

        The pause between two background rounds is such a timer, and the demo never advances time.
        """
        super()._schedule_timer(record, *details)
        if record.real_handle is None and self._runtime:
            # For the bot's own code, `loop.time()` gives SimCord's time, which starts elsewhere.
            when = real_monotonic() + record.when - self._virtual_time
            self._runtime.call_at(when, self._fire, record, context=contextvars.Context())

    async def _settle_internal(self, *, dispatch: str | None = None, **limits: Any) -> None:
        """Wait only for as long as the page needs after the event `dispatch`.

        After an interaction, wait for the bot's first response. After any other event, do not wait.
        If `dispatch` is None, wait until the bot is idle.
        """
        if dispatch is None:
            # Background rounds may follow each other so closely that the bot is never idle.
            with suppress(TimeoutError):
                await super()._settle_internal(**limits)
        elif dispatch == "INTERACTION_CREATE":
            # The page needs the first response: it may be a form, or a list of suggestions.
            with suppress(TimeoutError):
                async with asyncio.timeout(_SETTLE_TIMEOUT_SECONDS):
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
