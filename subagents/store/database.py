"""The database as the rest of Gofer sees it. SQLAlchemy loads only once it is used."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
        # Writes that wait for another process must not use up the threads that reads need.
        self._writer = ThreadPoolExecutor(1, "gofer-writer")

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
        return await asyncio.to_thread((await self._connect()).transact, query)

    async def write(self, change: Callable[[Session], T], *, waits: bool = True) -> T:
        """Run `change` as one transaction. Writers take turns, so it may read and then write.

        Unless it `waits` for its turn, it fails if another process is writing to SQLite.
        """
        transact = (await self._connect()).transact
        work = partial(transact, change, asked_at=time.monotonic() if waits else -math.inf)
        return await asyncio.get_running_loop().run_in_executor(self._writer, work)

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    async def _connect(self) -> Connections:
        if self._connections is None:
            await asyncio.to_thread(import_module, "subagents.store.connection")
            from subagents.store.connection import Connections

            self._connections = self._connections or Connections(self._settings)
        return self._connections
