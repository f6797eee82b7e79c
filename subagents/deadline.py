"""Time limits and pauses by the clock on the wall."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from subagents.alarms import Alarm, set_alarm


@asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but kept by a thread.

    In `gofer demo` the loop's timers stand still while the bot waits for a process or a server,
    which is just when a limit is needed.
    """
    async with asyncio.timeout(None) as limit:
        alarm = expire_in(limit, seconds)
        try:
            yield
        finally:
            alarm.cancel()


async def pause(seconds: float) -> None:
    """Unlike `asyncio.sleep`, this also ends in `gofer demo` while other work goes on."""
    with suppress(TimeoutError):
        async with deadline(seconds):
            await asyncio.Future()


def expire_in(limit: asyncio.Timeout, seconds: float) -> Alarm:
    """Make `limit` run out, unless the alarm is cancelled first."""
    loop = asyncio.get_running_loop()

    def expire() -> None:
        with suppress(RuntimeError):  # The work ended in the same instant.
            limit.reschedule(0)

    def ring() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(expire)

    return set_alarm(seconds, ring)
