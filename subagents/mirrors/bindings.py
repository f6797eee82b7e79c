"""Which of a server's channels see which repositories."""

from collections.abc import Callable, Collection, Iterable

from sqlalchemy.orm import Session

from subagents.git.repository import Repository
from subagents.store.database import Database
from subagents.store.mirrors import bindings_of, set_bindings

# The keys of repositories, by channel id.
Bindings = dict[str, set[str]]


async def read_bindings(database: Database, guild_id: str) -> Bindings:
    if not database.exists:
        return {}
    return await database.read(lambda session: bindings_of(session, guild_id))


async def bind(
    database: Database, guild_id: str, channel_id: str, repositories: Iterable[Repository]
) -> Bindings:
    """Add to what a channel sees, and give the server's bindings as they are then."""

    def change(bindings: Bindings) -> None:
        bindings.setdefault(channel_id, set()).update(one.key for one in repositories)

    return await _change(database, guild_id, change)


async def unbind(
    database: Database, guild_id: str, channel_ids: Collection[str], keys: set[str] | None = None
) -> Bindings:
    """Take some repositories, or all, from channels."""

    def change(bindings: Bindings) -> None:
        for channel_id in bindings.keys() & channel_ids:
            bindings[channel_id] = bindings[channel_id] - keys if keys else set()

    return await _change(database, guild_id, change)


async def _change(
    database: Database, guild_id: str, change: Callable[[Bindings], None]
) -> Bindings:
    def transaction(session: Session) -> Bindings:
        bindings = bindings_of(session, guild_id)
        change(bindings)
        set_bindings(session, guild_id, bindings)
        return {channel_id: keys for channel_id, keys in bindings.items() if keys}

    return await database.write(transaction)
