"""The folders of mirrors, with one writer at a time and nothing half-made left after a kill."""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.locks import locked
from subagents.settings import Settings

# This file is in a mirror while it is written, so the next writer can tell that one was killed.
_UNFINISHED = "gofer.unfinished"


def mirror_folder(settings: Settings, mirror_id: str) -> Path:
    return settings.home / f"mirrors/{mirror_id}.git"


def ids_on_disk(settings: Settings) -> set[str]:
    """Return the ids of the mirrors that have a folder on this host."""
    return {folder.stem for folder in settings.home.glob("mirrors/*.git")}


def packed_bytes(folder: Path) -> int:
    """Return the size of a mirror's packs, which hold all that was fetched."""
    total = 0
    for pack in folder.glob("objects/pack/*"):
        with suppress(FileNotFoundError):
            total += pack.stat().st_size
    return total


@asynccontextmanager
async def staging_folder(settings: Settings) -> AsyncIterator[Path]:
    """Yield an empty folder beside the mirrors, and delete it afterwards.

    If this process is killed, the next caller deletes the folder.
    """
    area = settings.home / "mirrors/staging"
    await asyncio.to_thread(sweep_staging, settings)
    try:
        for folder in (settings.home, area.parent, area):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        async with locked(area, fcntl.LOCK_SH):
            folder = Path(tempfile.mkdtemp(dir=area))
            try:
                yield folder
            finally:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
    except OSError as error:
        raise GitError(f"cannot write in GOFER_HOME ({error.strerror})") from None


def sweep_staging(settings: Settings) -> None:
    """Delete the staging folders that killed processes have left, unless any is in use."""
    area = settings.home / "mirrors/staging"
    with suppress(OSError):
        descriptor = os.open(area, os.O_RDONLY)
        try:
            # Every user of the area holds a shared lock, so a sole holder finds only leftovers.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for leftover in area.iterdir():
                shutil.rmtree(leftover, ignore_errors=True)
        finally:
            os.close(descriptor)


@asynccontextmanager
async def write_lock(folder: Path) -> AsyncIterator[None]:
    """Hold the lock that makes this the only writer of a git folder.

    A git that is killed leaves lock files that would stop the next one, so those are removed.
    """
    async with locked(folder, fcntl.LOCK_EX):
        if (folder / _UNFINISHED).exists():
            await asyncio.to_thread(_remove_leftovers_of_git, folder)
        (folder / _UNFINISHED).touch()
        try:
            yield
        except BaseException:
            await asyncio.to_thread(_remove_leftovers_of_git, folder)
            raise
        finally:
            (folder / _UNFINISHED).unlink(missing_ok=True)


async def delete_mirror_folder(settings: Settings, folder: Path) -> None:
    """Delete a mirror's folder, moving it away first so that no reader finds half of it."""
    async with staging_folder(settings) as trash:
        with suppress(FileNotFoundError):
            folder.rename(trash / folder.name)


def _remove_leftovers_of_git(folder: Path) -> None:
    """Delete the lock files and unfinished packs of a git that was killed."""
    for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/*tmp[_-]*", "objects/pack/*.keep"):
        for file in folder.glob(pattern):
            file.unlink(missing_ok=True)
