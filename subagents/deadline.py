"""Time limits and pauses by the clock on the wall."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but kept by a thread.

    In `gofer demo` the loop's timers stand still while the bot waits for a process or a server,
    which is just when a limit is needed.
    """
    loop = asyncio.get_running_loop()

    def expire() -> None:
        with suppress(RuntimeError):  # The work ended in the same instant.
            limit.reschedule(0)

    async with asyncio.timeout(None) as limit:
        alarm = threading.Timer(
            min(seconds, threading.TIMEOUT_MAX), loop.call_soon_threadsafe, [expire]
        )
        alarm.daemon = True
        alarm.start()
        try:
            yield
        finally:
            alarm.cancel()


async def pause(seconds: float) -> None:
    """Like `asyncio.sleep`, by the same clock, for a wait in the middle of a run."""
    with suppress(TimeoutError):
        async with deadline(seconds):
            await asyncio.Future()
