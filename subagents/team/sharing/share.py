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
from subagents.team.sharing.push_target import PushTarget, find_push_target

# Unchanged work is pushed again this often, so that it does not pass for abandoned.
_RENEW_SECONDS = 3600
_BYTES_PER_MEGABYTE = 1e6


class Share:
    """One person's sharing of one working tree with one remote."""

    def __init__(
        self, settings: Settings, destination: PushTarget, *, untracked: bool, may_run: bool
    ) -> None:
        self.destination = destination
        self._local = destination.local
        self._untracked = untracked
        self._may_run = may_run
        self._max_bytes = settings.share_file_megabytes * _BYTES_PER_MEGABYTE
        scope = (str(self._local.layout.common_dir.resolve()), destination.url, destination.ref)
        self._consent_file = (
            settings.home / "sharing" / hashlib.sha256(ascii(scope).encode()).hexdigest()
        )
        self._prepared: Capture | None = None
        self._sent: Capture | None = None
        self._sent_at = 0.0

    @property
    def is_agreed(self) -> bool:
        """Whether this person has agreed to share this repository with this remote."""
        return self._consent_file.exists()

    def agree(self) -> None:
        """Record this person's consent to share this repository with this remote."""
        self._consent_file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._consent_file.touch()

    async def prepare(self) -> SnapshotPack:
        """Return the snapshot as it would be sent. Nothing leaves the machine yet."""
        return await self._pack(await self._capture())

    async def send(self, snapshot: SnapshotPack) -> None:
        """Push the snapshot that was last prepared."""
        await self.destination.push(snapshot.sha, snapshot.lfs_objects)
        self._sent = self._prepared
        self._sent_at = time.time()

    async def update(self) -> SnapshotPack | None:
        """Send the work again if it has changed, and return the snapshot if one was sent.

        Unchanged work uses no network, except to renew its snapshot each hour. Nothing is sent once
        the person has withdrawn their consent.
        """
        work = await self._capture()
        if work == self._sent and time.time() - self._sent_at < _RENEW_SECONDS:
            return None
        snapshot = await self._pack(work)
        if not self.is_agreed:
            return None
        await self.send(snapshot)
        if not self.is_agreed:  # A stop came while this push was under way.
            await self.destination.delete()
        return snapshot

    async def stop(self) -> bool:
        """Withdraw consent, which ends any watch, and delete the snapshot on the remote.

        Return whether there was a snapshot.
        """
        self._consent_file.unlink(missing_ok=True)
        return await self.destination.delete()

    async def _capture(self) -> Capture:
        return await capture(self._local, untracked=self._untracked, max_bytes=self._max_bytes)

    async def _pack(self, work: Capture) -> SnapshotPack:
        """Make the snapshot of the captured work, given what the remote's branches have now."""
        self._prepared = work
        pushed = await self.destination.pushed_tips()
        return await pack(self._local, work, pushed, self._max_bytes, may_run=self._may_run)


@asynccontextmanager
async def open_share(
    settings: Settings,
    folder: Path,
    *,
    remote: str | None = None,
    untracked: bool = False,
    may_run: bool = False,
) -> AsyncIterator[Share]:
    """Yield the share of the working tree that `folder` is in. Nothing is pushed yet.

    With `untracked`, new files are shared too. With `may_run`, teammates may run the tests on the
    work.
    """
    try:
        async with temporary_repository("gofer-share-") as scratch:
            local = await open_local_checkout(folder, scratch, settings.git_timeout)
            destination = await find_push_target(local, remote, settings.share_machine)
            yield Share(settings, destination, untracked=untracked, may_run=may_run)
    except BrokenPipeError:  # The terminal's output was closed, which is no fault of the disk.
        raise
    except OSError as error:
        raise GoferError(f"Cannot use {error.filename or 'the disk'}: {error.strerror}.") from None
