"""File locks, which the operating system releases however their process ends."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.05


@asynccontextmanager
async def locked(folder: Path, kind: int = fcntl.LOCK_EX) -> AsyncIterator[None]:
    """Hold a lock on `folder`, waiting for it without blocking the event loop.

    The lock is exclusive, unless `kind` is `fcntl.LOCK_SH`.
    """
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


class ProcessLock:
    """A lock that a process holds for as long as it runs, to show others that it is alive.

    `file` lies in a subfolder of Gofer's home. Both folders are created if they are missing.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._descriptor: int | None = None

    def take(self) -> None:
        """Create and lock the file, unless it is locked already. Raise OSError on failure."""
        if self._descriptor is None:
            self._file.parent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._file.parent.mkdir(exist_ok=True)
            self._descriptor = os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        """Remove the file and release the lock, if it is held."""
        if self._descriptor is not None:
            with suppress(OSError):  # A file that is left behind reads as unlocked.
                self._file.unlink()
            os.close(self._descriptor)
            self._descriptor = None


def is_locked(file: Path) -> bool | None:
    """Tell whether a process holds a lock on `file`.

    Return None if there is no such file, as for a process on another machine.
    """
    try:
        with file.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
