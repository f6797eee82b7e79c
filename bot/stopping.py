"""Ending a command that runs until it is told to stop."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any


async def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Run `work` until it ends, or until Ctrl-C, SIGTERM or a closed terminal cancels it.

    Being cancelled in one of these ways counts as a clean end.
    """
    task = asyncio.create_task(work)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, task.cancel)
    loop.add_signal_handler(signal.SIGINT, task.cancel)
    # Under nohup SIGHUP is ignored. It must stay so, for the command to outlive its terminal.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, task.cancel)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()  # This raises the work's exception, if there is one.
