"""Waiting between two looks at the database."""

import asyncio
from contextlib import suppress

from subagents.deadline import deadline


async def pause(seconds: float) -> None:
    """Unlike `asyncio.sleep`, this also ends in `gofer demo` while a task is at work."""
    with suppress(TimeoutError):
        async with deadline(seconds):
            await asyncio.Future()
