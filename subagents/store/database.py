"""The database as the rest of Gofer sees it. SQLAlchemy loads only once it is used."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Self, TypeVar

from subagents.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.store.connection import Connections

T = TypeVar("T")


class Database:
    """It is created and migrated by its first query. Queries run off the event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._connections: Connections | None = None

    @property
    def exists(self) -> bool:
        """Whether anything can have been stored, told without loading the database."""
        return bool(self._settings.database_url) or (self._settings.home / "gofer.db").exists()

    @property
    def is_loaded(self) -> bool:
        return self._connections is not None

    async def load(self) -> Self:
        """Await this before importing a table inside a function, which would hold up the loop."""
        await self._connect()
        return self

    async def read(self, query: Callable[[Session], T]) -> T:
        return await asyncio.to_thread((await self._connect()).transact, query, writes=False)

    async def write(self, change: Callable[[Session], T]) -> T:
        """Run `change` as one transaction. Writers take turns, so it may read and then write."""
        return await asyncio.to_thread((await self._connect()).transact, change, writes=True)

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    async def _connect(self) -> Connections:
        if self._connections is None:
            await asyncio.to_thread(import_module, "subagents.store.connection")
            from subagents.store.connection import Connections

            self._connections = self._connections or Connections(self._settings)
        return self._connections
