"""The temporary folders of test runs and searches, in `GOFER_HOME/test-runs`.

A process holds the lock file beside a folder from before the folder is made until it is deleted.
The system frees a lock however its process ends, so a folder without one was left by a dead
process.
"""

import asyncio
import errno
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GitError, GoferError, describe_failure
from subagents.base.files import remove_tree
from subagents.base.locks import ProcessLock, is_locked

_NO_SPACE_TEXTS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_BYTES_FREE_WHEN_FULL = 1_000_000


class HomeIsFull(GoferError):
    """The disk of GOFER_HOME has no room for a test run's files."""

    def __init__(self) -> None:
        super().__init__(
            "There is no room in GOFER_HOME for the files of a test run. "
            "Free some space on its disk, or set GOFER_HOME to a folder on a larger one."
        )


@asynccontextmanager
async def open_run_folder(home: Path) -> AsyncIterator[Path]:
    """Yield a new, empty folder, and delete it afterwards.

    The folders that killed processes have left behind are deleted first.
    """
    parent = home / "test-runs"
    await asyncio.to_thread(_remove_abandoned_folders, parent)
    folder = parent / os.urandom(8).hex()
    lock = ProcessLock(folder.with_suffix(".lock"))
    try:
        with writing_to_home():
            lock.take()
            folder.mkdir(mode=0o700)
        yield folder
    finally:
        try:
            await finish_even_if_cancelled(asyncio.to_thread(remove_tree, folder))
        finally:
            lock.release()


@contextmanager
def writing_to_home() -> Iterator[None]:
    """Turn a failure to write in the block into an error that names GOFER_HOME.

    Put only writes to GOFER_HOME in the block: a search also writes to the system's temporary
    folder, and a failure there has another fix.
    """
    try:
        yield
    except (OSError, GitError) as error:
        # On a full disk git may say only "unable to write". It then frees the space that it took,
        # so measuring the disk would not tell.
        if mentions_full_disk(str(error)) or "unable to write" in str(error):
            raise HomeIsFull from None
        sentence = describe_failure(error)
        if isinstance(error, OSError) and sentence:
            raise GoferError(sentence) from None
        raise


def mentions_full_disk(text: str) -> bool:
    """Return whether an error's or a command's text has the system's words for a full disk."""
    return any(words in text for words in _NO_SPACE_TEXTS)


def is_full(folder: Path) -> bool:
    """Return whether the disk of `folder` has next to no free space."""
    try:
        return shutil.disk_usage(folder).free < _BYTES_FREE_WHEN_FULL
    except OSError:
        return False


def _remove_abandoned_folders(parent: Path) -> None:
    """Delete each folder in `parent` whose lock no process holds, and its lock file."""
    for folder in parent.glob("*"):
        if folder.suffix == ".lock":
            continue
        lock_file = folder.with_suffix(".lock")
        with suppress(OSError):
            # `is_locked` gives None for a lock that it cannot read, which may well be held.
            if is_locked(lock_file) is False or not lock_file.exists():
                remove_tree(folder)
                lock_file.unlink(missing_ok=True)
