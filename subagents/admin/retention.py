"""Letting old data go, and forgetting a user or a server."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from subagents.admin.audit import audit_row
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count
from subagents.core.context import BaseContext
from subagents.settings.schema import Settings
from subagents.store.database import Database
from subagents.store.erasure import Erasure, belonging_to, expired, scrub

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600
# Removes what a row stands for outside its table, such as files.
Cleanup = Callable[[Any], Awaitable[None]]


class Retention:
    def __init__(
        self, settings: Settings, database: Database, cleanups: Mapping[str, Cleanup]
    ) -> None:
        """`cleanups` are by table."""
        self._settings = settings
        self._database = database
        self._cleanups = cleanups

    async def forget(
        self, by: BaseContext, *, guild_id: str | None, user_id: str | None, confirmed: bool
    ) -> dict[str, int]:
        """Erase a server's data, a user's, or a user's in one server. Gives the rows by table.

        Unless `confirmed`, the rows are only counted.
        """
        if not guild_id and not user_id:
            raise UsageError("Say whom to forget: a user, a server, or a user in one server.")
        database = self._database
        if not database.exists:
            return {}
        erasures = await asyncio.to_thread(list, belonging_to(guild_id, user_id))
        if not confirmed:
            return await database.read(lambda s: _by_table((one, one.count(s)) for one in erasures))
        erased = await self._erase(erasures)
        if erased:
            # Without the id, which is part of what was to be forgotten.
            whose = "a user's" if user_id else "a server's"
            row = audit_row(by, "forgot", f"{whose} data, {count(sum(erased.values()), 'row')}")
            await database.write(lambda session: session.add(row))
        await database.read(scrub)
        return erased

    async def sweep(self, *, waits: bool = True) -> None:
        """Delete the history that is past its time."""
        try:
            if self._database.exists:
                await self._erase(await asyncio.to_thread(list, expired(self._settings)), waits)
        except GoferError as error:
            log.warning("Old data was not deleted. %s", error)

    async def sweep_if_due(self) -> None:
        """For commands that come and go: a file's age says when the last sweep was."""
        mark = self._settings.home / "swept"
        try:
            is_new = not mark.exists()
            if not is_new and time.time() - mark.stat().st_mtime < SWEEP_SECONDS:
                return
            mark.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            mark.touch()
        except OSError:
            is_new = False
        if not is_new:
            await self.sweep(waits=False)

    async def _erase(self, erasures: list[Erasure], waits: bool = True) -> dict[str, int]:
        # Files go first: if that fails, the rows that lead to them are there for another try.
        for erasure in erasures:
            if erasure.empties is None and (cleanup := self._cleanups.get(erasure.table.name)):
                for row in await self._database.read(erasure.rows):
                    await cleanup(row)
        return await self._database.write(
            lambda s: _by_table((e, e.apply(s)) for e in erasures), waits=waits
        )


def _by_table(counts: Iterable[tuple[Erasure, int]]) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for erasure, number in counts:
        rows[erasure.table.name] += number
    return dict(sorted((+rows).items()))
