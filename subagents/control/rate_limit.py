"""The per-user rate limit. It is kept in the database, so it holds across processes."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING
from weakref import WeakSet

from subagents.errors import GoferError, LimitError
from subagents.text import count

if TYPE_CHECKING:
    from subagents.context import Caller
    from subagents.engine import Engine
    from subagents.events import Span
    from subagents.usage import Call


class RateLimit:
    """Counts runs, not requests: a turn with five subagents and their retries is one."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self._engine, self._caller = engine, caller
        self._admitted: WeakSet[Span] = WeakSet()
        self._admitting = asyncio.Lock()

    @asynccontextmanager
    async def hold(self, call: Call) -> AsyncIterator[None]:
        async with self._admitting:
            if (run := call.span.root) not in self._admitted:
                await self._admit(run)
                self._admitted.add(run)
        yield

    async def _admit(self, run: Span) -> None:
        store, allowed = await self._engine.store(), self._engine.settings.runs_per_minute
        from subagents.store.spending import StartRow, admit

        start = StartRow(id=run.id, guild_id=self._caller.guild_id, user_id=self._caller.user_id)
        try:
            wait = await store.write(lambda session: admit(session, start, allowed))
        except GoferError as error:
            raise LimitError(f"The rate limit could not be checked. {error}") from error
        if wait is not None:
            raise LimitError(
                f"You have reached the limit of {count(allowed, 'run')} a minute "
                f"(GOFER_RUNS_PER_MINUTE). Try again in {max(math.ceil(wait), 1)} s."
            )
