"""Mirrors on disk: one writer at a time, and nothing half-made left by a failure or a kill."""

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

_UNFINISHED = "gofer.unfinished"


def mirror_folder(settings: Settings, mirror_id: str) -> Path:
    return settings.home / f"mirrors/{mirror_id}.git"


def ids_on_disk(settings: Settings) -> set[str]:
    return {folder.stem for folder in settings.home.glob("mirrors/*.git")}


def packed_bytes(folder: Path) -> int:
    total = 0
    for pack in folder.glob("objects/pack/*"):
        with suppress(FileNotFoundError):
            total += pack.stat().st_size
    return total


@asynccontextmanager
async def staging(settings: Settings) -> AsyncIterator[Path]:
    """A folder that is deleted afterwards, or by the next caller if this process is killed."""
    area = settings.home / "mirrors/staging"
    # Every user of the area shares this lock, so whoever gets it alone finds only leftovers.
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
    area = settings.home / "mirrors/staging"
    with suppress(OSError):
        descriptor = os.open(area, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for leftover in area.iterdir():
                shutil.rmtree(leftover, ignore_errors=True)
        finally:
            os.close(descriptor)


@asynccontextmanager
async def writing(folder: Path) -> AsyncIterator[None]:
    """Be the one writer of a mirror. A git that is killed leaves locks that would stop the next."""
    async with locked(folder, fcntl.LOCK_EX):
        if (folder / _UNFINISHED).exists():
            await asyncio.to_thread(_clear_debris, folder)
        (folder / _UNFINISHED).touch()
        try:
            yield
        except BaseException:
            await asyncio.to_thread(_clear_debris, folder)
            raise
        finally:
            (folder / _UNFINISHED).unlink(missing_ok=True)


async def discard(settings: Settings, folder: Path) -> None:
    """Delete a mirror, which vanishes whole."""
    async with staging(settings) as bin_:
        with suppress(FileNotFoundError):
            folder.rename(bin_ / folder.name)


def _clear_debris(folder: Path) -> None:
    for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/*tmp[_-]*", "objects/pack/*.keep"):
        for file in folder.glob(pattern):
            file.unlink(missing_ok=True)
