"""Telling the runs of a process that died from those of one that is still at work.

A process holds a lock on a file in the home folder, which the system frees however the process
ends. Processes that share a database but not a home folder are judged by their last sign of life.
"""

import fcntl
import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from subagents.settings import Settings

HEARTBEAT_SECONDS = 30.0
_SILENCE = timedelta(seconds=4 * HEARTBEAT_SECONDS)


class Presence:
    def __init__(self, settings: Settings) -> None:
        self.id = os.urandom(8).hex()
        self._settings, self._file = settings, _lock_file(settings, self.id)
        self._descriptor: int | None = None

    def announce(self) -> None:
        if self._descriptor is None:
            with suppress(OSError):  # Without the file, the signs of life still tell.
                self._file.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                self._file.parent.mkdir(exist_ok=True)
                self._descriptor = os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600)
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def leave(self) -> None:
        if self._descriptor is not None:
            forget_process(self._settings, self.id)
            os.close(self._descriptor)
            self._descriptor = None


def is_alive(settings: Settings, process: str, alive_at: datetime) -> bool:
    try:
        with open(_lock_file(settings, process)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return bool(settings.database_url) and datetime.now(UTC) - alive_at < _SILENCE
    return False


def forget_process(settings: Settings, process: str) -> None:
    with suppress(OSError):
        _lock_file(settings, process).unlink()


def _lock_file(settings: Settings, process: str) -> Path:
    return settings.home / "processes" / process
