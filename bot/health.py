"""The health file, by which a running bot shows that it is connected and not stuck."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import GoferError

log = logging.getLogger(__name__)

_HEALTH_FILE_NAME = "pulse"
_TOUCH_INTERVAL_SECONDS = 10
_CONNECTION_POLL_SECONDS = 0.5
_STALE_SECONDS = 60


async def keep_health_file_fresh(home: Path, is_connected: Callable[[], bool]) -> None:
    """Keep touching the health file while the bot is connected. Remove it when cancelled."""
    file = home / _HEALTH_FILE_NAME
    try:
        while True:
            if is_connected():
                await asyncio.to_thread(_touch, file)
                await asyncio.sleep(_TOUCH_INTERVAL_SECONDS)
            else:
                await asyncio.sleep(_CONNECTION_POLL_SECONDS)
    finally:
        with suppress(OSError):
            file.unlink()


def _touch(file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        file.touch()
    except OSError as error:
        log.warning("Cannot write to GOFER_HOME (%s), so gofer health fails.", error.strerror)


def check_health(home: Path) -> float:
    """Return the age of the health file in seconds.

    Raises GoferError if the file is missing or stale, which means that the bot is not well.
    """
    try:
        age = max(time.time() - (home / _HEALTH_FILE_NAME).stat().st_mtime, 0)
    except OSError:
        raise GoferError(
            f"No bot with the home {home} is connected. Start it with gofer run, or read its log."
        ) from None
    if age > _STALE_SECONDS:
        raise GoferError(f"The bot was last connected {age:,.0f} s ago. Read its log.")
    return age
