"""Locks, for taking turns and as a sign of life. The system frees them however a process ends."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.05


@asynccontextmanager
async def locked(folder: Path, kind: int = fcntl.LOCK_EX) -> AsyncIterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                break
            await asyncio.sleep(_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


class LifeLock:
    """`file` is in a folder of the home folder; both are made if need be."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._descriptor: int | None = None

    def take(self) -> None:
        """Raises OSError."""
        if self._descriptor is None:
            self._file.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._file.parent.mkdir(exist_ok=True)
            self._descriptor = os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):  # A file that is left behind reads as unlocked.
                self._file.unlink()
            os.close(self._descriptor)
            self._descriptor = None


def is_locked(file: Path) -> bool | None:
    """None where there is no such file to tell by, as for a process on another machine."""
    try:
        with file.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
