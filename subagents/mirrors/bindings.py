"""The bindings that say which of a server's channels see which repositories."""

from collections.abc import Callable, Collection, Iterable

from sqlalchemy.orm import Session

from subagents.git.repository import Repository
from subagents.store.database import Database
from subagents.store.mirrors import bindings_of, set_bindings

# Bindings hold the keys of the repositories that a channel sees, by the channel's id.
Bindings = dict[str, set[str]]


async def read_bindings(database: Database, guild_id: str) -> Bindings:
    """Return a server's bindings, without creating the database if there is none yet."""
    if not database.exists:
        return {}
    return await database.read(lambda session: bindings_of(session, guild_id))


async def bind(
    database: Database, guild_id: str, channel_id: str, repositories: Iterable[Repository]
) -> Bindings:
    """Add repositories to those that a channel sees, and return the server's new bindings."""

    def change(bindings: Bindings) -> None:
        keys = bindings.setdefault(channel_id, set())
        keys.update(repository.key for repository in repositories)

    return await _change_bindings(database, guild_id, change)


async def unbind(
    database: Database, guild_id: str, channel_ids: Collection[str], keys: set[str] | None = None
) -> Bindings:
    """Take the repositories with these `keys`, or all, from channels. Return the new bindings."""

    def change(bindings: Bindings) -> None:
        for channel_id in bindings.keys() & channel_ids:
            bindings[channel_id] = bindings[channel_id] - keys if keys else set()

    return await _change_bindings(database, guild_id, change)


async def _change_bindings(
    database: Database, guild_id: str, change: Callable[[Bindings], None]
) -> Bindings:
    """Apply `change` to a server's bindings in one transaction, and return the result."""

    def transaction(session: Session) -> Bindings:
        bindings = bindings_of(session, guild_id)
        change(bindings)
        set_bindings(session, guild_id, bindings)
        return {channel_id: keys for channel_id, keys in bindings.items() if keys}

    return await database.write(transaction)
