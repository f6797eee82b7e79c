"""Telling the runs of a process that died from those of one that is still at work.

A process holds a lock on a file in the home folder. Processes that share a database but not a home
folder are judged by their last sign of life.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from subagents.locks import LifeLock, is_locked
from subagents.settings import Settings

HEARTBEAT_SECONDS = 30.0
_SILENCE = timedelta(seconds=4 * HEARTBEAT_SECONDS)


class Presence:
    def __init__(self, settings: Settings) -> None:
        self.id = os.urandom(8).hex()
        self._lock = LifeLock(_lock_file(settings, self.id))

    def announce(self) -> None:
        with suppress(OSError):  # Without the file, the signs of life still tell.
            self._lock.take()

    def leave(self) -> None:
        self._lock.release()


def is_alive(settings: Settings, process: str, alive_at: datetime) -> bool:
    if (locked := is_locked(_lock_file(settings, process))) is None:
        return bool(settings.database_url) and datetime.now(UTC) - alive_at < _SILENCE
    return locked


def forget_process(settings: Settings, process: str) -> None:
    with suppress(OSError):
        _lock_file(settings, process).unlink()


def _lock_file(settings: Settings, process: str) -> Path:
    return settings.home / "processes" / process
