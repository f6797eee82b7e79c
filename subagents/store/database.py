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
    """Runs queries off the event loop. The first query creates and migrates the database."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._connections: Connections | None = None
        # Writes that wait for another process must not use up the threads that reads need.
        self._writer = ThreadPoolExecutor(1, "gofer-writer")

    @property
    def exists(self) -> bool:
        """Return whether anything can have been stored, without loading the database."""
        return bool(self._settings.database_url) or (self._settings.home / "gofer.db").exists()

    @property
    def is_loaded(self) -> bool:
        return self._connections is not None

    async def load(self) -> Self:
        """Import SQLAlchemy in a thread.

        Await this before importing a table inside a function, which would hold up the event loop.
        """
        await self._connect()
        return self

    async def read(self, query: Callable[[Session], T]) -> T:
        """Run `query` in a thread, and return its result. It must not change anything."""
        connections = await self._connect()
        return await asyncio.to_thread(connections.transact, query)

    async def write(self, change: Callable[[Session], T], *, waits: bool = True) -> T:
        """Run `change` as one transaction. Writers take turns, so it may read and then write.

        Unless it `waits` for its turn, it fails if another process is writing to SQLite.
        """
        connections = await self._connect()
        # For a write that was asked for infinitely long ago, the time to wait is used up.
        asked_at = time.monotonic() if waits else -math.inf
        work = partial(connections.transact, change, asked_at=asked_at)
        return await asyncio.get_running_loop().run_in_executor(self._writer, work)

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    async def _connect(self) -> Connections:
        if self._connections is None:
            await asyncio.to_thread(import_module, "subagents.store.connection")
            from subagents.store.connection import Connections

            if self._connections is None:  # Another task may have been quicker.
                self._connections = Connections(self._settings)
        return self._connections
