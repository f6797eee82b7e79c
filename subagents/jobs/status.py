"""The message that shows a job's progress, edited no faster than a chat service allows."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.jobs.front_end import ServiceUnreachable

Status = TypeVar("Status")

# The least time between two edits of the status messages in one channel.
EDIT_SECONDS = 2.0
# Discord allows a bot 50 requests a second. Status messages take at most this many.
_EDITS_PER_SECOND = 15
# Without news, a status is redrawn this often, for the sake of the times in it.
_REDRAW_SECONDS = 10


def seconds_between_edits(jobs_in_channel: int, all_jobs: int) -> float:
    """Share a channel's allowance of edits among its jobs, and the bot's among all of them."""
    return max(EDIT_SECONDS * jobs_in_channel, all_jobs / _EDITS_PER_SECOND)


class StatusEditor(Generic[Status]):
    """Keeps one status message up to date. While `is_waiting`, it is redrawn only on news."""

    def __init__(
        self,
        edit: Callable[[Status], Awaitable[object]],
        shown: Status,
        *,
        draw: Callable[[], Status],
        is_waiting: Callable[[], bool],
        pause: Callable[[], float],
    ) -> None:
        self._replace_shown = edit
        self._shown = shown
        self._shown_at = time.monotonic()
        self._draw = draw
        self._is_waiting = is_waiting
        self._pause = pause
        self._has_news = False
        self._is_frozen = False
        self._editing: asyncio.Task[None] | None = None

    def note_news(self) -> None:
        """Have the message redrawn soon."""
        self._has_news = True
        is_idle = self._editing is None or self._editing.done()
        if is_idle and not self._is_frozen:
            self._editing = asyncio.create_task(self._keep_editing())

    async def freeze(self) -> None:
        """Stop editing, and wait for any edit under way, so that it cannot overwrite the result."""
        self._is_frozen = True
        editing = self._editing
        if editing is None:
            return
        self._editing = None
        editing.cancel()
        await asyncio.wait([editing])
        if not editing.cancelled():
            editing.result()

    async def _keep_editing(self) -> None:
        """Redraw the message on news, and now and then without, until the job waits with none."""
        while self._has_news or not self._is_waiting():
            await asyncio.sleep(self._pause())
            if self._has_news or time.monotonic() - self._shown_at >= _REDRAW_SECONDS:
                self._has_news = False
                await finish_even_if_cancelled(self._edit(self._draw()))

    async def _edit(self, status: Status) -> None:
        if status != self._shown:
            self._shown = status
            with suppress(ServiceUnreachable):  # The next edit, or the result, replaces it.
                await self._replace_shown(status)
        self._shown_at = time.monotonic()
