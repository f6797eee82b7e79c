"""One person sharing one repository: their consent, each push, and stopping."""

import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.git.scratch_repository import temporary_repository
from subagents.settings import Settings
from subagents.team.sharing.capture import Capture, capture
from subagents.team.sharing.local_checkout import open_local_checkout
from subagents.team.sharing.packing import SnapshotPack, pack
from subagents.team.sharing.push_target import PushTarget, find_destination

# Unchanged work is pushed again this often, so that it does not pass for abandoned.
_RENEW_SECONDS = 3600


class Share:
    def __init__(
        self, settings: Settings, destination: PushTarget, *, untracked: bool, may_run: bool
    ) -> None:
        self.destination = destination
        self._laptop = destination.local
        self._untracked = untracked
        self._may_run = may_run
        self._max_bytes = settings.share_file_megabytes * 1e6
        scope = (str(self._laptop.layout.common_dir.resolve()), destination.url, destination.ref)
        self._consent = (
            settings.home / "sharing" / hashlib.sha256(ascii(scope).encode()).hexdigest()
        )
        self._prepared: Capture | None = None
        self._sent: Capture | None = None
        self._sent_at = 0.0

    @property
    def is_agreed(self) -> bool:
        """Whether this person has agreed to share this repository with this remote."""
        return self._consent.exists()

    def agree(self) -> None:
        self._consent.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._consent.touch()

    async def prepare(self) -> SnapshotPack:
        """The snapshot as it would be sent. Nothing leaves yet."""
        return await self._pack(await self._capture())

    async def send(self, parcel: SnapshotPack) -> None:
        await self.destination.push(parcel.sha, parcel.lfs_objects)
        self._sent = self._prepared
        self._sent_at = time.time()

    async def update(self) -> SnapshotPack | None:
        """Send the work again if it has changed. Only then is the network used."""
        work = await self._capture()
        if work == self._sent and time.time() - self._sent_at < _RENEW_SECONDS:
            return None
        parcel = await self._pack(work)
        if not self.is_agreed:
            return None
        await self.send(parcel)
        if not self.is_agreed:  # A stop came while this push was under way.
            await self.destination.delete()
        return parcel

    async def stop(self) -> bool:
        """Withdraw consent, which ends any watch, and delete the ref if there is one."""
        self._consent.unlink(missing_ok=True)
        return await self.destination.delete()

    async def _capture(self) -> Capture:
        return await capture(self._laptop, untracked=self._untracked, max_bytes=self._max_bytes)

    async def _pack(self, work: Capture) -> SnapshotPack:
        self._prepared = work
        pushed = await self.destination.pushed_tips()
        return await pack(self._laptop, work, pushed, self._max_bytes, may_run=self._may_run)


@asynccontextmanager
async def open_share(
    settings: Settings,
    folder: Path,
    *,
    remote: str | None = None,
    untracked: bool = False,
    may_run: bool = False,
) -> AsyncIterator[Share]:
    try:
        async with temporary_repository("gofer-share-") as scratch:
            local = await open_local_checkout(folder, scratch, settings.git_timeout)
            destination = await find_destination(local, remote, settings.share_machine)
            yield Share(settings, destination, untracked=untracked, may_run=may_run)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GoferError(f"Cannot use {error.filename or 'the disk'}: {error.strerror}.") from None
