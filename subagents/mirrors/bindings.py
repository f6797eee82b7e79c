"""Which of a server's channels see which repositories."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from subagents.git.repository import Repository
from subagents.mirrors.mirror import Mirror

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.engine import Engine

# The keys of repositories, by channel id.
Bindings = dict[str, set[str]]


def binding_key(repository: Repository) -> str:
    """Unlike a name, this cannot come to mean some other repository's mirror."""
    if isinstance(repository, Mirror):
        return f"mirror:{repository.id}"
    return f"checkout:{repository.name}"


async def read_bindings(engine: Engine, guild_id: str) -> Bindings:
    if not engine.has_store:
        return {}
    store = await engine.store()
    from subagents.store.mirrors import bindings_of

    return await store.read(lambda session: bindings_of(session, guild_id))


async def bind(
    engine: Engine, guild_id: str, channel_id: str, repositories: Iterable[Repository]
) -> Bindings:
    """Add to what a channel sees, and give the server's bindings as they are then."""

    def change(bindings: Bindings) -> None:
        bindings.setdefault(channel_id, set()).update(map(binding_key, repositories))

    return await _change(engine, guild_id, change)


async def unbind(
    engine: Engine, guild_id: str, channel_ids: Collection[str], keys: set[str] | None = None
) -> Bindings:
    """Take some repositories, or all, from channels."""

    def change(bindings: Bindings) -> None:
        for channel_id in bindings.keys() & channel_ids:
            bindings[channel_id] = bindings[channel_id] - keys if keys else set()

    return await _change(engine, guild_id, change)


async def _change(engine: Engine, guild_id: str, change: Callable[[Bindings], None]) -> Bindings:
    store = await engine.store()
    from subagents.store.mirrors import bindings_of, set_bindings

    def transaction(session: Session) -> Bindings:
        bindings = bindings_of(session, guild_id)
        change(bindings)
        set_bindings(session, guild_id, bindings)
        return {channel_id: keys for channel_id, keys in bindings.items() if keys}

    return await store.write(transaction)
