"""The catalog of mirrors, which lists, adds, removes and fetches them."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError, GoferError, UsageError
from subagents.base.files import remove_stale
from subagents.core.workspace import Workspace, WorkspaceContents
from subagents.forges.hosts import with_known_forge
from subagents.forges.response_cache import delete_replies
from subagents.git.branches import BranchReader
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.repository import Repository
from subagents.mirrors.address import Address, choose_name, stored_address
from subagents.mirrors.fetched_checkout import fetched_checkout, remove_unused_fetches
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.folders import (
    delete_mirror_folder,
    ids_on_disk,
    mirror_folder,
    staging_folder,
    sweep_staging,
)
from subagents.mirrors.lfs_downloads import remove_unused_lfs_downloads
from subagents.mirrors.mirror import Mirror, RemoteCopy
from subagents.mirrors.network import OnProgress, is_private
from subagents.mirrors.public_copy import public_copies_folder
from subagents.mirrors.state import read_state
from subagents.mirrors.status import MirrorReader
from subagents.mirrors.transfer import Transfer
from subagents.secrets.redaction import Redactor
from subagents.settings.schema import Settings
from subagents.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.store.mirrors import MirrorRow


class Mirrors:
    """All mirrors: their rows in the database, their folders, and the fetcher that updates them."""

    def __init__(
        self,
        settings: Settings,
        redact: Redactor,
        database: Database,
        workspace: Workspace,
        branches: BranchReader,
    ) -> None:
        self._settings = settings
        self._redact = redact
        self._database = database
        self._workspace = workspace
        self._branches = branches
        self.fetcher = Fetcher(settings, redact)
        self._reader = MirrorReader(self.fetcher, branches)
        self._checkouts_due_at = 0.0

    async def all(self, guild_id: str | None = None, *, everyone: bool = False) -> list[Mirror]:
        """Return the mirrors of the operator and of the server `guild_id`, or with `everyone` all.

        The bindings of channels are not applied.
        """
        if not self._database.exists:
            return []
        database = await self._database.load()
        workspace = await self._workspace.contents()
        from subagents.store.mirrors import mirrors_of

        return await database.read(
            lambda session: self.named(mirrors_of(session, guild_id, everyone=everyone), workspace)
        )

    async def add(
        self,
        address: Address,
        *,
        guild_id: str | None = None,
        name: str | None = None,
        progress: OnProgress | None = None,
    ) -> Mirror:
        """Clone `address` for the server `guild_id`, or without one for all, and return the mirror.

        If the clone fails, neither a row nor a folder is left.
        """
        settings = self._settings
        database = await self._database.load()
        from subagents.store.mirrors import MirrorRow, mirrors_of

        identity = f"{guild_id} {address.identity}".encode(errors="replace")
        mirror_id = hashlib.sha256(identity).hexdigest()[:16]
        checkouts = [checkout.name for checkout in (await self._workspace.contents()).checkouts]

        def choose_free_name(session: Session) -> str:
            rows = mirrors_of(session, guild_id, everyone=False)
            for row in rows:
                if stored_address(row.url).identity == address.identity:
                    raise UsageError(f"That repository is already mirrored, as {row.name}.")
            return choose_name(address, name, [*checkouts, *(row.name for row in rows)])

        def insert(session: Session) -> MirrorRow:
            row = MirrorRow(
                id=mirror_id, url=address.url, guild_id=guild_id, is_private=needs_sign_in
            )
            row.name = choose_free_name(session)
            session.add(row)
            return row

        # A name that is taken fails here, before the clone. `insert` checks again afterwards.
        label = await database.read(choose_free_name)
        destination = mirror_folder(settings, mirror_id)
        try:
            async with staging_folder(settings) as folder:
                await Transfer(address, folder, settings, progress).update()
                needs_sign_in = await is_private(address, settings)
                # The row comes first: a row with no folder is cloned again by the next fetch.
                row = await database.write(insert)
                with suppress(OSError):  # A fetch was quicker, or an older copy is still there.
                    folder.rename(destination)
        except GitError as error:
            raise GoferError(f"Cannot mirror {label}: {self._redact(str(error))}.") from None
        return self._build_mirror(row, row.name)

    async def remove(self, mirror: Mirror) -> None:
        """Delete a mirror's row and its folder.

        Its bindings stay, since a server that loses its last binding opens every channel.
        """
        from subagents.store.mirrors import delete_mirror

        await self._database.write(lambda session: delete_mirror(session, mirror.id))
        await self.delete_copy(mirror.id)

    async def delete_copy(self, mirror_id: str) -> None:
        """Stop any fetch of a mirror, and delete its folder and cached replies on this host."""
        folder = mirror_folder(self._settings, mirror_id)
        await self.fetcher.abandon(mirror_id)
        path_on_forge = await self._path_on_forge(folder)
        await delete_mirror_folder(self._settings, folder)
        await asyncio.to_thread(delete_replies, self._settings, path_on_forge)
        self._branches.forget(folder)

    async def _path_on_forge(self, folder: Path) -> str | None:
        """Return the `owner/name` of the mirror in `folder`, or None if that cannot be read."""
        command = ["config", "--file", str(folder / "config"), "remote.origin.url"]
        timeout = self._settings.git_timeout
        try:
            url = await run_git(command, cwd=Path("/"), env=git_environment(), timeout=timeout)
        except GitError:
            return None
        remote = with_known_forge(stored_address(url.text).remote, self._settings)
        return remote.path if remote else url.text

    async def current(
        self,
        repository: Repository,
        *,
        at_once: bool = False,
        on_any_forge: bool = False,
        report: Callable[[str], None] = lambda reason: None,
    ) -> Repository:
        """Return the repository in which to read what the remote has now.

        For a mirror that is the mirror, and for a checkout Gofer's fetched copy of it. A checkout's
        copy is fetched first if that is due, and either kind if `at_once`. `report` is called with
        the reason if the result may be out of date. With `on_any_forge`, a checkout is fetched from
        GitHub even without a token.
        """
        checkout_copy = await fetched_checkout(
            repository, self._settings, on_any_forge=on_any_forge
        )
        copy = checkout_copy or repository
        if not isinstance(copy, RemoteCopy):
            return repository
        needs_fetch = at_once or (checkout_copy and self.fetcher.is_due(checkout_copy))
        if needs_fetch:
            await self.fetcher.fetch([copy], patience=copy.fetch_patience)

        problem = self.fetcher.state(copy).error
        if self.fetcher.is_fetching(copy):
            problem = "the fetch is still running"
        if problem:
            report(problem)
        # After a failed or unfinished fetch, the checkout itself may be fresher than Gofer's copy.
        if checkout_copy is None or (problem and not checkout_copy.is_newer_than_checkout):
            return repository
        return await checkout_copy.with_local_work()

    async def make_round(self) -> None:
        """Start the fetches that are due, and delete the folders of removed mirrors.

        The fetches are not waited for, so that one slow remote holds up no other.
        """
        await asyncio.to_thread(sweep_staging, self._settings)
        # A new mirror gets its row before its folder. Reading the folders first therefore never
        # takes a new mirror for a removed one.
        ids_with_folder = await asyncio.to_thread(ids_on_disk, self._settings)
        mirrors = await self.all(everyone=True)
        self.fetcher.fetch_due(mirrors)
        for removed_elsewhere in ids_with_folder - {mirror.id for mirror in mirrors}:
            await self.delete_copy(removed_elsewhere)
        if time.monotonic() >= self._checkouts_due_at:
            self._checkouts_due_at = time.monotonic() + self._settings.mirror_fetch_seconds
            await self._fetch_checkouts()

    async def _fetch_checkouts(self) -> None:
        """Start the fetches that are due for the workspace's checkouts."""
        settings = self._settings
        await asyncio.to_thread(remove_unused_fetches, settings)
        await asyncio.to_thread(remove_unused_downloads, settings)
        checkouts = (await self._workspace.contents()).checkouts
        find_copy = partial(fetched_checkout, settings=settings)
        copies = await for_each(checkouts, find_copy, settings.git_concurrency)
        self.fetcher.fetch_due(copy for copy in copies if copy)

    def named(self, rows: list[MirrorRow], workspace: WorkspaceContents) -> list[Mirror]:
        """Return the mirror of each row, under a name that no other repository has.

        A name that was free when it was chosen may since have gone to a checkout or another mirror.
        The mirror then gets a part of its id added to its name.
        """
        taken = {checkout.name for checkout in workspace.checkouts}
        mirrors = []
        for row in rows:
            name = f"{row.name}-{row.id[:6]}" if row.name in taken else row.name
            taken.add(name)
            mirrors.append(self._build_mirror(row, name))
        return mirrors

    async def aclose(self) -> None:
        """Cancel the fetches that are running."""
        await self.fetcher.aclose()

    def _build_mirror(self, row: MirrorRow, name: str) -> Mirror:
        """Return the mirror for a row, with its files read at the default branch."""
        folder = mirror_folder(self._settings, row.id)
        return Mirror(
            name=name,
            path=folder,
            timeout=self._settings.git_timeout,
            revision=read_state(folder).head or "HEAD",
            id=row.id,
            address=stored_address(row.url),
            guild_id=row.guild_id,
            is_private=row.is_private,
            settings=self._settings,
            fetch=self.fetcher.fetch,
            read_status=self._reader.status,
        )


def remove_unused_downloads(settings: Settings) -> None:
    """Delete the submodules and the LFS content that no test run has used for long. This blocks."""
    remove_stale(public_copies_folder(settings), settings.checkout_days)
    remove_unused_lfs_downloads(settings)
