"""Which mirrors there are: listing, adding and removing them."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING

from subagents.errors import GitError, GoferError, UsageError
from subagents.git.branches import BranchReader
from subagents.mirrors.address import Address, stored_address
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.folders import discard, mirror_folder, staging
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.naming import choose_name
from subagents.mirrors.network import Progress, is_private
from subagents.mirrors.state import read_state
from subagents.mirrors.transfer import Transfer

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.engine import Engine
    from subagents.store.mirrors import MirrorRow
    from subagents.workspace import Contents


async def list_mirrors(
    engine: Engine, guild_id: str | None = None, *, everyone: bool = False
) -> list[Mirror]:
    """The operator's mirrors and one server's, or with `everyone` all. Bindings are not applied."""
    if not engine.has_store:
        return []
    store = await engine.store()
    from subagents.store.mirrors import mirrors_of

    workspace = await engine.workspace.contents()

    def read(session: Session) -> list[Mirror]:
        return named_mirrors(engine, mirrors_of(session, guild_id, everyone=everyone), workspace)

    return await store.read(read)


async def add_mirror(
    engine: Engine,
    address: Address,
    *,
    guild_id: str | None = None,
    name: str | None = None,
    progress: Progress | None = None,
) -> Mirror:
    """Clone `address` for one server, or for all. Unless it succeeds, nothing is left."""
    settings, store = engine.settings, await engine.store()
    from subagents.store.mirrors import MirrorRow, mirrors_of

    identity = f"{guild_id} {address.identity}".encode(errors="replace")
    mirror_id = hashlib.sha256(identity).hexdigest()[:16]
    checkouts = [checkout.name for checkout in (await engine.workspace.contents()).checkouts]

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

    label = await store.read(free_name)
    home = mirror_folder(settings, mirror_id)
    try:
        async with staging(settings) as folder:
            await Transfer(address, folder, settings, progress).update()
            private = await is_private(address, settings)
            # The row comes first: a row with no folder is cloned again by the next fetch.
            row = await store.write(insert)
            with suppress(OSError):  # A fetch was quicker, or an older copy is still there.
                folder.rename(home)
    except GitError as error:
        raise GoferError(f"Cannot mirror {label}: {engine.redact(str(error))}.") from None
    return _mirror(engine, row, row.name)


async def remove_mirror(mirror: Mirror) -> None:
    """Delete a mirror. Its bindings stay, since losing a server's last one opens every channel."""
    engine, store = mirror.engine, await mirror.engine.store()
    from subagents.store.mirrors import delete_mirror

    await store.write(lambda session: delete_mirror(session, mirror.id))
    await delete_copy(engine, mirror.id)


async def delete_copy(engine: Engine, mirror_id: str) -> None:
    folder = mirror_folder(engine.settings, mirror_id)
    await engine.service(Fetcher).abandon(mirror_id)
    await discard(engine.settings, folder)
    engine.service(BranchReader).forget(folder)


def named_mirrors(engine: Engine, rows: list[MirrorRow], workspace: Contents) -> list[Mirror]:
    """A name that was free when it was chosen may since have gone to another repository."""
    taken, mirrors = {checkout.name for checkout in workspace.checkouts}, []
    for row in rows:
        name = f"{row.name}-{row.id[:6]}" if row.name in taken else row.name
        taken.add(name)
        mirrors.append(_mirror(engine, row, name))
    return mirrors


def _mirror(engine: Engine, row: MirrorRow, name: str) -> Mirror:
    folder = mirror_folder(engine.settings, row.id)
    return Mirror(
        name=name,
        path=folder,
        timeout=engine.settings.git_timeout,
        revision=read_state(folder).head or "HEAD",
        id=row.id,
        address=stored_address(row.url),
        guild_id=row.guild_id,
        is_private=row.is_private,
        engine=engine,
    )
