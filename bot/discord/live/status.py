"""The one message of a run, kept up to date, with its Stop button."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Self

from bot.discord.live.destination import Destination, Posted
from bot.discord.messages.reply import Reply, button
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.core.caller import Caller
from subagents.engine import Engine, per_engine

EDIT_SECONDS = 2.0
# With no news, only the times have changed.
_CLOCK_SECONDS = 10
# Of the 50 requests a second that Discord allows a bot, the most that status messages take.
_EDITS_PER_SECOND = 15
_PARTING_SECONDS = 60
_PARTING = Reply(
    "⏳ Still working. Discord will not let me update this message any longer, "
    "so the answer will come as a direct message. `/stop` stops it."
)


class LiveRuns(dict[str, "LiveStatus"]):
    """The runs that are on show, by id."""

    is_closing = False


@per_engine
def live_runs(_: Engine) -> LiveRuns:
    return LiveRuns()


class LiveStatus:
    """`async with` posts it. Call `changed` on news, and `finish` before the block ends.

    While `is_waiting` is true, as for an approval, the message is redrawn only on news. Until
    `is_needed` has answered, the run can be stopped but has no message.
    """

    def __init__(
        self,
        destination: Destination,
        caller: Caller,
        draw: Callable[[], Reply],
        stop: Callable[[], object],
        *,
        is_waiting: Callable[[], bool] = lambda: False,
        stops_at_shutdown: bool = True,
        is_needed: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        self.id = os.urandom(8).hex()
        self.destination = destination
        self.caller = caller
        self.stops_at_shutdown = stops_at_shutdown
        self.posted: Posted | None = None
        self.stopped_by: str | None = None
        self.ended = asyncio.Event()
        self._draw = draw
        self._stop = stop
        self._is_waiting = is_waiting
        self._is_needed = is_needed
        self._runs = live_runs(destination.bot.engine)
        self._painter: asyncio.Task[None] | None = None
        self._is_live = self._has_news = False
        self._shown = Reply()
        self._shown_at = 0.0

    async def __aenter__(self) -> Self:
        self._runs[self.id] = self
        try:
            if self._is_needed and not await self._is_needed():
                return self
            self._shown = self._draw()
            self._shown_at = time.monotonic()
            self.posted = await self.destination.post(self._with_stop(self._shown))
        except BaseException:
            await self.__aexit__()
            raise
        self._is_live = self.posted is not None
        self.changed()
        if self._runs.is_closing and self.stops_at_shutdown:
            self.stop()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.freeze()
        finally:
            del self._runs[self.id]
            self.ended.set()

    def changed(self) -> None:
        self._has_news = True
        if self._is_live and (self._painter is None or self._painter.done()):
            self._painter = asyncio.create_task(self._keep_painting())

    def stop(self, by: str | None = None) -> None:
        self.stopped_by = self.stopped_by or by
        self._stop()

    async def freeze(self) -> None:
        """No more redrawing. An edit that is on its way lands first, so it undoes no later one."""
        self._is_live = False
        painter = self._painter
        if painter:
            self._painter = None
            painter.cancel()
            await asyncio.wait([painter])
            if not painter.cancelled():
                painter.result()

    async def finish(self, replies: Sequence[Reply]) -> bool:
        """Replace the status with the first reply and post the rest. False if any was lost."""
        await self.freeze()
        replaced = self.posted is not None and await self.destination.edit(self.posted, replies[0])
        if self.posted and not replaced:  # It may have been refused for its file alone.
            await self.destination.edit(
                self.posted, Reply("The run is over. Its result is sent apart.")
            )
        return all([await self.destination.hand_over(reply) for reply in replies[int(replaced) :]])

    async def _keep_painting(self) -> None:
        while self._has_news or not self._is_waiting():
            await asyncio.sleep(self._interval())
            if self.destination.private and not self.destination.token_lasts(_PARTING_SECONDS):
                self._is_live = False
                return await finish_even_if_cancelled(self._show(_PARTING))
            if self._has_news or time.monotonic() - self._shown_at >= _CLOCK_SECONDS:
                self._has_news = False
                await finish_even_if_cancelled(self._show(self._draw()))
        return None

    async def _show(self, reply: Reply) -> None:
        if self.posted and reply != self._shown:
            self._shown = reply
            await self.destination.edit(self.posted, self._with_stop(reply))
        self._shown_at = time.monotonic()

    def _interval(self) -> float:
        """Runs in one channel share its allowance of edits, and all runs share the bot's."""
        here = sum(
            run.destination.origin_id == self.destination.origin_id for run in self._runs.values()
        )
        return max(EDIT_SECONDS * here, len(self._runs) / _EDITS_PER_SECOND)

    def _with_stop(self, reply: Reply) -> Reply:
        stop = button("Stop", "stop", self.id)
        return replace(reply, controls=(*reply.controls, stop))
