"""The store of Gofer's checkouts: a conversation's until it expires, a run's until it ends."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from subagents.base.errors import GoferError, LimitError
from subagents.base.files import remove_stale, remove_tree
from subagents.base.locks import locked
from subagents.base.process import run_process
from subagents.checkouts.expiry import delete_checkout, delete_files, release_held_commits
from subagents.checkouts.in_place import InPlaceTopic, InPlaceWork
from subagents.checkouts.origin import WorkOrigin
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.private_git import WHOLE_TREE_FACTOR, PrivateGit
from subagents.checkouts.topic import Topic, TopicWork
from subagents.core.context import BaseContext
from subagents.git.repository import Repository
from subagents.mirrors.fetched_checkout import fetched_layout
from subagents.permissions.chain import Ruling
from subagents.store.base import now
from subagents.store.checkouts import CheckoutRow

# This file beside a checkout's git folder has its last turn's work, in case the mirror is removed.
LAST_PATCH = "unpushed.patch"
_LOCK_WAIT_SECONDS = 1
_STALE_RUN_FOLDER_DAYS = 1
_MEASURE_TIMEOUT_SECONDS = 600


class StillInUse(GoferError):
    """A turn is using the conversation's checkouts, so nothing else may change them now."""

    def __init__(self) -> None:
        super().__init__(
            "Gofer is still at work in this conversation. Stop it, or wait for its end."
        )


class CheckoutStore:
    """The checkouts of one conversation or, without one, of one run. It has one user at a time."""

    def __init__(
        self, context: BaseContext, conversation: str | None, *, folder: Path | None = None
    ) -> None:
        """The checkouts are kept in `folder`, or by default in Gofer's home."""
        self._context = context
        self.conversation = conversation
        home = context.settings.home
        guild_id = context.caller.guild_id
        self._id = _short_hash(guild_id, conversation) if conversation else os.urandom(8).hex()
        self.folder = folder or home / ("work" if conversation else "checkouts") / self._id
        self._lock: AsyncExitStack | None = None

    @property
    def trees(self) -> Path:
        """The folder that holds each checkout's files under its repository's name."""
        return self.folder / "trees"

    def checkout_id(self, repository_key: str) -> str:
        return f"{self._id}-{_short_hash(repository_key)}"

    async def open(self) -> list[tuple[Repository, CheckoutRow]]:
        """Wait for the store's lock, and return its checkouts as `stored` does.

        A store that has no checkouts yet is not locked.
        """
        if not self.conversation or not await self._read_rows():
            return []
        await self._acquire_lock()
        return await self.stored()

    @asynccontextmanager
    async def borrowed(self, unused_since: CheckoutRow | None = None) -> AsyncIterator[Self]:
        """Lock the store for work between turns, and raise StillInUse rather than wait long.

        `unused_since` is a checkout's row that was read earlier. StillInUse is also raised if that
        checkout has been used or deleted since.
        """
        try:
            try:
                await asyncio.wait_for(self._acquire_lock(), _LOCK_WAIT_SECONDS)
            except TimeoutError:
                raise StillInUse from None
            last_uses = [(row.id, row.used_at) for row in await self._read_rows()]
            if unused_since and (unused_since.id, unused_since.used_at) not in last_uses:
                raise StillInUse
            yield self
        finally:
            await self.close()

    async def stored(self) -> list[tuple[Repository, CheckoutRow]]:
        """Return the row of each checkout whose repository the caller sees, with the repository."""
        visible = {repository.key: repository for repository in self._context.scope.repositories}
        rows = await self._read_rows()
        return [(visible[row.repository], row) for row in rows if row.repository in visible]

    def load_work(self, repository: Repository, row: CheckoutRow) -> TopicWork | None:
        """Return the work that a row stands for, or None if its files are gone."""
        topic = InPlaceTopic(**row.topic) if row.is_in_place else Topic(**row.topic)
        work = self._build_work(repository, topic, row.name)
        return work if work.git.git_dir.exists() and work.git.path.exists() else None

    async def create(self, repository: Repository, topic: Topic) -> TopicWork:
        """Lock the store, and return new work that has its git folder and no files yet."""
        await self._acquire_lock()
        work = self._build_work(repository, topic, os.path.normpath(repository.name))
        work.git.path.mkdir(parents=True, exist_ok=True)
        await work.git.create()
        return work

    async def save(self, work: TopicWork, *, measure: bool = False) -> None:
        """Store the work's topic in its row. With `measure`, update its size on disk too.

        A store without a conversation saves nothing.
        """
        if not self.conversation:
            return
        caller = self._context.caller
        is_in_place = isinstance(work, InPlaceWork)
        folders = [work.git.git_dir.parent]
        if not is_in_place:
            folders.append(work.git.path)
        kilobytes = await _measure_kilobytes(folders) if measure else 0
        topic = asdict(work.topic)

        def write_row(session: Session) -> None:
            row = session.get(CheckoutRow, work.origin.id) or CheckoutRow(
                id=work.origin.id,
                conversation=self.conversation,
                repository=work.source.key,
                name=os.path.normpath(work.source.name),
                guild_id=caller.guild_id,
                user_id=caller.user_id,
                channel_id=caller.parent_channel_id or caller.channel_id,
            )
            row.is_in_place = is_in_place
            row.topic = topic
            row.used_at = now()
            # A size of zero would mean that the checkout's files have been deleted.
            row.kilobytes = kilobytes or row.kilobytes or 1
            session.add(row)

        await self._context.database.write(write_row)

    async def require_room(self) -> None:
        """Raise LimitError if all conversations' checkouts together are over their quota."""
        if not self.conversation:
            return
        limit = self._context.settings.checkout_megabytes
        total = func.sum(CheckoutRow.kilobytes)
        used_kilobytes = await self._context.database.read(
            lambda session: session.scalar(select(total))
        )
        if (used_kilobytes or 0) > limit * 1000:
            raise LimitError(
                f"Conversations' checkouts are over their quota of {limit:g} MB. Delete large "
                "files, wait for old checkouts to expire, or raise GOFER_CHECKOUT_MEGABYTES."
            )

    async def release(self, work: TopicWork, *, keeps_row: bool = False) -> None:
        """Give up a checkout: its held commits and, in a conversation, its files and its row.

        With `keeps_row`, the row stays, so that a later turn can go on with the checkout's topic.
        """
        settings = self._context.settings
        database = self._context.database
        source = work.source
        if not self.conversation:
            await release_held_commits(settings, source.key, work.origin.id)
            return
        row = CheckoutRow(id=work.origin.id, repository=source.key, name=source.name)
        if keeps_row:
            await delete_files(settings, database, row)
        else:
            await delete_checkout(settings, database, row)

    async def close(self) -> None:
        """Release the store's lock. The checkouts of a single run are deleted first."""
        if not self.conversation:
            await asyncio.to_thread(remove_tree, self.folder)
        if self._lock:
            with suppress(OSError):  # The folder stays unless it is empty.
                self.folder.rmdir()
            lock = self._lock
            self._lock = None
            await lock.aclose()

    async def _acquire_lock(self) -> None:
        """Create the store's folder, and wait until this is its only user."""
        if not self.conversation:
            # Remove the folders of earlier runs that were killed before they could clear up.
            await asyncio.to_thread(remove_stale, self.folder.parent, _STALE_RUN_FOLDER_DAYS)
        self._context.settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        # The lock's previous holder may have deleted the folder, which is then made anew.
        while not (self._lock and self.folder.exists()):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = self._lock or AsyncExitStack()
            await self._lock.enter_async_context(locked(self.folder))

    async def _read_rows(self) -> list[CheckoutRow]:
        columns = {"conversation": self.conversation, "guild_id": self._context.caller.guild_id}
        query = select(CheckoutRow).filter_by(**columns)
        return await self._context.database.read(lambda session: list(session.scalars(query)))

    def _build_work(self, source: Repository, topic: Topic, name: str) -> TopicWork:
        """Return the object for work on `source`, whose own files would be in `trees / name`."""
        context = self._context
        checkout_id = self.checkout_id(source.key)
        private = PrivateGit(
            name=source.name,
            path=source.path if isinstance(topic, InPlaceTopic) else self.trees / name,
            timeout=source.timeout * WHOLE_TREE_FACTOR,
            scratch=self.folder / checkout_id,
            git_dir=self.folder / checkout_id / ".git",
            source=source,
            lenders=(source.original.layout, fetched_layout(context.settings, source.key)),
        )
        origin = WorkOrigin(context.settings, private, checkout_id)
        prefix = source.prefix_in(context.settings.workspace)

        def ruling_on_path(tool: str, path: str) -> Ruling:
            return context.permissions.ruling_on_path(tool, prefix + path)

        if isinstance(topic, InPlaceTopic):
            return InPlaceWork(origin, topic, ruling_on_path)
        return OwnCheckout(origin, topic, ruling_on_path)


async def _measure_kilobytes(folders: list[Path]) -> int:
    command = ["du", "-sk", *map(str, folders)]
    env = {"PATH": os.environ.get("PATH", os.defpath)}
    output = await run_process(command, cwd=Path("/"), env=env, timeout=_MEASURE_TIMEOUT_SECONDS)
    return sum(int(line.split()[0]) for line in output.text.splitlines())


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
