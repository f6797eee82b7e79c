"""Which mirrors there are: listing, adding, removing and fetching them."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError, GoferError, UsageError
from subagents.core.workspace import Contents, Workspace
from subagents.git.branches import BranchReader
from subagents.git.repository import Repository
from subagents.mirrors.address import Address, choose_name, stored_address
from subagents.mirrors.fetched_checkout import fetched_checkout, remove_unused_fetches
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.folders import discard, ids_on_disk, mirror_folder, staging, sweep_staging
from subagents.mirrors.mirror import Mirror, RemoteCopy
from subagents.mirrors.network import OnProgress, is_private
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
        """The operator's and one server's, or with `everyone` all. Bindings are not applied."""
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
        """Clone `address` for one server, or for all. Unless it succeeds, nothing is left."""
        settings = self._settings
        database = await self._database.load()
        from subagents.store.mirrors import MirrorRow, mirrors_of

        identity = f"{guild_id} {address.identity}".encode(errors="replace")
        mirror_id = hashlib.sha256(identity).hexdigest()[:16]
        checkouts = [checkout.name for checkout in (await self._workspace.contents()).checkouts]

        def free_name(session: Session) -> str:
            rows = mirrors_of(session, guild_id, everyone=False)
            for row in rows:
                if stored_address(row.url).identity == address.identity:
                    raise UsageError(f"That repository is already mirrored, as {row.name}.")
            return choose_name(address, name, [*checkouts, *(row.name for row in rows)])

        def insert(session: Session) -> MirrorRow:
            row = MirrorRow(id=mirror_id, url=address.url, guild_id=guild_id, is_private=private)
            row.name = free_name(session)
            session.add(row)
            return row

        label = await database.read(free_name)
        home = mirror_folder(settings, mirror_id)
        try:
            async with staging(settings) as folder:
                await Transfer(address, folder, settings, progress).update()
                private = await is_private(address, settings)
                # The row comes first: a row with no folder is cloned again by the next fetch.
                row = await database.write(insert)
                with suppress(OSError):  # A fetch was quicker, or an older copy is still there.
                    folder.rename(home)
        except GitError as error:
            raise GoferError(f"Cannot mirror {label}: {self._redact(str(error))}.") from None
        return self._mirror(row, row.name)

    async def remove(self, mirror: Mirror) -> None:
        """Its bindings stay, since losing a server's last one opens every channel."""
        from subagents.store.mirrors import delete_mirror

        await self._database.write(lambda session: delete_mirror(session, mirror.id))
        await self.delete_copy(mirror.id)

    async def delete_copy(self, mirror_id: str) -> None:
        folder = mirror_folder(self._settings, mirror_id)
        await self.fetcher.abandon(mirror_id)
        await discard(self._settings, folder)
        self._branches.forget(folder)

    async def current(
        self,
        repository: Repository,
        *,
        at_once: bool = False,
        on_any_forge: bool = False,
        report: Callable[[str], None] = lambda reason: None,
    ) -> Repository:
        """Return the repository in which to read what the remote has now.

        It is fetched first if that is due, or `at_once`. `report` hears why it may be out of date.
        """
        copy = await fetched_checkout(repository, self._settings, on_any_forge=on_any_forge)
        fetched = copy or repository
        if not isinstance(fetched, RemoteCopy):
            return repository
        if at_once or (copy and self.fetcher.is_due(copy)):
            await self.fetcher.fetch([fetched], patience=fetched.timeout)
        state = self.fetcher.state(fetched)
        problem = "the fetch is still running" if self.fetcher.is_fetching(fetched) else state.error
        if problem:
            report(problem)
        if copy is None or (problem and not copy.is_newer_than_checkout):
            return repository
        return await copy.with_local_work()

    async def make_round(self) -> None:
        """Start the fetches that are due, without waiting: one slow remote holds up no other."""
        await asyncio.to_thread(sweep_staging, self._settings)
        # Folders before rows: a new mirror has its row first, so it is never taken for a stray.
        present = await asyncio.to_thread(ids_on_disk, self._settings)
        mirrors = await self.all(everyone=True)
        self.fetcher.fetch_due(mirrors)
        for removed_elsewhere in present - {mirror.id for mirror in mirrors}:
            await self.delete_copy(removed_elsewhere)
        if time.monotonic() >= self._checkouts_due_at:
            self._checkouts_due_at = time.monotonic() + self._settings.mirror_fetch_seconds
            await self._fetch_checkouts()

    async def _fetch_checkouts(self) -> None:
        settings = self._settings
        await asyncio.to_thread(remove_unused_fetches, settings)
        checkouts = (await self._workspace.contents()).checkouts
        find = partial(fetched_checkout, settings=settings)
        copies = await for_each(checkouts, find, settings.git_concurrency)
        self.fetcher.fetch_due(copy for copy in copies if copy)

    def named(self, rows: list[MirrorRow], workspace: Contents) -> list[Mirror]:
        """A name that was free when it was chosen may since have gone to another repository."""
        taken = {checkout.name for checkout in workspace.checkouts}
        mirrors = []
        for row in rows:
            name = f"{row.name}-{row.id[:6]}" if row.name in taken else row.name
            taken.add(name)
            mirrors.append(self._mirror(row, name))
        return mirrors

    async def aclose(self) -> None:
        await self.fetcher.aclose()

    def _mirror(self, row: MirrorRow, name: str) -> Mirror:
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
