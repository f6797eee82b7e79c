"""Where Gofer's checkouts lie: a conversation's until it expires, a single run's until it ends."""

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
from subagents.checkouts.expiry import delete_checkout, delete_files, let_go_of
from subagents.checkouts.in_place import InPlace, InPlaceTopic
from subagents.checkouts.origin import Origin
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.private_git import WHOLE_TREE_FACTOR, PrivateGit
from subagents.checkouts.topic import Topic, TopicWork
from subagents.core.context import BaseContext
from subagents.git.repository import Repository
from subagents.mirrors.fetched_checkout import fetched_layout
from subagents.permissions.chain import Ruling
from subagents.store.base import now
from subagents.store.checkouts import CheckoutRow

# Beside a checkout's git folder: its work as of its last turn, in case the mirror is removed.
LAST_PATCH = "unpushed.patch"
_PATIENCE_SECONDS = 1


class StillInUse(GoferError):
    def __init__(self) -> None:
        super().__init__(
            "Gofer is still at work in this conversation. Stop it, or wait for its end."
        )


class CheckoutStore:
    """The checkouts of one conversation or, without one, of one run. It has one user at a time."""

    def __init__(self, context: BaseContext, conversation: str | None) -> None:
        self._context = context
        self.conversation = conversation
        home = context.settings.home
        guild_id = context.caller.guild_id
        self._id = _digest(guild_id, conversation) if conversation else os.urandom(8).hex()
        self.folder = home / ("work" if conversation else "checkouts") / self._id
        self._lock: AsyncExitStack | None = None

    @property
    def trees(self) -> Path:
        """It holds each checkout's files under its repository's name."""
        return self.folder / "trees"

    async def open(self) -> list[tuple[Repository, CheckoutRow]]:
        """Those that are stored and whose repository is in sight, once nobody else uses them."""
        if not self.conversation or not await self._rows():
            return []
        await self._take()
        return await self.stored()

    @asynccontextmanager
    async def borrowed(self, unused_since: CheckoutRow | None = None) -> AsyncIterator[Self]:
        """For work between turns. Raises StillInUse rather than wait for one to end."""
        try:
            try:
                await asyncio.wait_for(self._take(), _PATIENCE_SECONDS)
            except TimeoutError:
                raise StillInUse from None
            states = [(row.id, row.used_at) for row in await self._rows()]
            if unused_since and (unused_since.id, unused_since.used_at) not in states:
                raise StillInUse
            yield self
        finally:
            await self.close()

    async def stored(self) -> list[tuple[Repository, CheckoutRow]]:
        in_sight = {one.key: one for one in self._context.scope.repositories}
        rows = (row for row in await self._rows() if row.repository in in_sight)
        return [(in_sight[row.repository], row) for row in rows]

    def revive(self, repository: Repository, row: CheckoutRow) -> TopicWork | None:
        """None if its files are gone."""
        topic = (InPlaceTopic if row.is_in_place else Topic)(**row.topic)
        work = self._work(repository, topic, row.name)
        return work if work.git.git_dir.exists() and work.git.path.exists() else None

    async def create(self, repository: Repository, topic: Topic) -> TopicWork:
        """With its git folder, and no files yet."""
        await self._take()
        work = self._work(repository, topic, os.path.normpath(repository.name))
        work.git.path.mkdir(parents=True, exist_ok=True)
        await work.git.create()
        return work

    async def save(self, work: TopicWork, *, measure: bool = False) -> None:
        if not self.conversation:
            return
        caller = self._context.caller
        is_in_place = isinstance(work, InPlace)
        folders = [work.git.git_dir.parent, *[work.git.path] * (not is_in_place)]
        kilobytes = measure and await _kilobytes(folders)
        topic = asdict(work.topic)

        def save(session: Session) -> None:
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
            row.kilobytes = kilobytes or row.kilobytes or 1
            session.add(row)

        await self._context.database.write(save)

    async def require_room(self) -> None:
        if not self.conversation:
            return
        limit = self._context.settings.checkout_megabytes
        total = func.sum(CheckoutRow.kilobytes)
        used = await self._context.database.read(lambda session: session.scalar(select(total)))
        if (used or 0) > limit * 1000:
            raise LimitError(
                f"Conversations' checkouts are over their quota of {limit:g} MB. Delete large "
                "files, wait for old checkouts to expire, or raise GOFER_CHECKOUT_MEGABYTES."
            )

    async def release(self, work: TopicWork, *, keeps_row: bool = False) -> None:
        context = self._context
        source = work.source
        if self.conversation:
            row = CheckoutRow(id=work.origin.id, repository=source.key, name=source.name)
            await (delete_files if keeps_row else delete_checkout)(
                context.settings, context.database, row
            )
        else:
            await let_go_of(context.settings, source.key, work.origin.id)

    async def close(self) -> None:
        if not self.conversation:
            await asyncio.to_thread(remove_tree, self.folder)
        if self._lock:
            with suppress(OSError):  # Only if it is empty.
                self.folder.rmdir()
            await self._lock.aclose()

    async def _take(self) -> None:
        if not self.conversation:  # A process that was killed could not clear up.
            await asyncio.to_thread(remove_stale, self.folder.parent, 1)
        self._context.settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        while not (self._lock and self.folder.exists()):  # Its last user may have deleted it.
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = self._lock or AsyncExitStack()
            await self._lock.enter_async_context(locked(self.folder))

    async def _rows(self) -> list[CheckoutRow]:
        mine = {"conversation": self.conversation, "guild_id": self._context.caller.guild_id}
        query = select(CheckoutRow).filter_by(**mine)
        return await self._context.database.read(lambda session: list(session.scalars(query)))

    def _work(self, source: Repository, topic: Topic, name: str) -> TopicWork:
        context = self._context
        id = f"{self._id}-{_digest(source.key)}"
        private = PrivateGit(
            name=source.name,
            path=source.path if isinstance(topic, InPlaceTopic) else self.trees / name,
            timeout=source.timeout * WHOLE_TREE_FACTOR,
            scratch=self.folder / id,
            git_dir=self.folder / id / ".git",
            source=source,
            lenders=(source.original.layout, fetched_layout(context.settings, source.key)),
        )
        origin = Origin(context.settings, private, id)
        prefix = source.prefix_in(context.settings.workspace)

        def rule_on(tool: str, path: str) -> Ruling:
            return context.permissions.rule_on(tool, prefix + path)

        return (InPlace if isinstance(topic, InPlaceTopic) else OwnCheckout)(origin, topic, rule_on)


async def _kilobytes(folders: list[Path]) -> int:
    command = ["du", "-sk", *map(str, folders)]
    env = {"PATH": os.environ.get("PATH", os.defpath)}
    output = await run_process(command, cwd=Path("/"), env=env, timeout=600)
    return sum(int(line.split()[0]) for line in output.text.splitlines())


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
