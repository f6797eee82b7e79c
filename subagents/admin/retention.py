"""Deletion of old data, and of all data about a user or a server."""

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
from subagents.forges.response_cache import trim_replies
from subagents.settings.schema import Settings
from subagents.store.database import Database
from subagents.store.erasure import Erasure, belonging_to, expired, scrub

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600
# A cleanup removes what a row stands for outside its table, such as files.
Cleanup = Callable[[Any], Awaitable[None]]


class Retention:
    """The deleter of stored data. `cleanups` has the extra work to do, by a table's name."""

    def __init__(
        self, settings: Settings, database: Database, cleanups: Mapping[str, Cleanup]
    ) -> None:
        self._settings = settings
        self._database = database
        self._cleanups = cleanups

    async def forget(
        self, by: BaseContext, *, guild_id: str | None, user_id: str | None, confirmed: bool
    ) -> dict[str, int]:
        """Erase a server's data, a user's, or a user's in one server.

        Return the number of rows by table. Unless `confirmed`, the rows are only counted. `by` is
        the context of whoever asked, for the audit log.
        """
        if not guild_id and not user_id:
            raise UsageError("Say whom to forget: a user, a server, or a user in one server.")
        database = self._database
        if not database.exists:
            return {}
        erasures = await asyncio.to_thread(list, belonging_to(guild_id, user_id))
        if not confirmed:
            return await database.read(
                lambda session: _by_table((erasure, erasure.count(session)) for erasure in erasures)
            )
        erased = await self._erase(erasures)
        if erased:
            # The log leaves out the id, which is part of what was to be forgotten.
            whose = "a user's" if user_id else "a server's"
            row = audit_row(by, "forgot", f"{whose} data, {count(sum(erased.values()), 'row')}")
            await database.write(lambda session: session.add(row))
        await database.read(scrub)  # SQLite's files would otherwise still hold the deleted text.
        return erased

    async def sweep(self, *, waits: bool = True) -> None:
        """Delete the expired history. Unless it `waits`, give up if another process writes."""
        await asyncio.to_thread(trim_replies, self._settings)
        try:
            if self._database.exists:
                erasures = await asyncio.to_thread(list, expired(self._settings))
                await self._erase(erasures, waits=waits)
        except GoferError as error:
            log.warning("Old data was not deleted. %s", error)

    async def sweep_if_due(self) -> None:
        """Sweep, unless that was done lately. This is for short commands, which have no timer.

        The age of a marker file tells when the last sweep was. A new home only gets the marker.
        """
        marker = self._settings.home / "swept"
        try:
            is_new_home = not marker.exists()
            if not is_new_home and time.time() - marker.stat().st_mtime < SWEEP_SECONDS:
                return
            marker.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            marker.touch()
        except OSError:
            # Without a marker the last sweep is unknown, so one is done now.
            is_new_home = False
        if not is_new_home:
            await self.sweep(waits=False)

    async def _erase(self, erasures: list[Erasure], *, waits: bool = True) -> dict[str, int]:
        """Run the cleanups and then apply `erasures`. Return the number of rows by table."""
        # Files are deleted before rows. If a cleanup fails, its row is still there for another try.
        for erasure in erasures:
            cleanup = self._cleanups.get(erasure.table.name)
            deletes_rows = erasure.empties is None
            if cleanup and deletes_rows:
                for row in await self._database.read(erasure.rows):
                    await cleanup(row)
        return await self._database.write(
            lambda session: _by_table((erasure, erasure.apply(session)) for erasure in erasures),
            waits=waits,
        )


def _by_table(counts: Iterable[tuple[Erasure, int]]) -> dict[str, int]:
    """Add up the erasures' row counts by table, leaving out the tables with none."""
    rows: Counter[str] = Counter()
    for erasure, number in counts:
        rows[erasure.table.name] += number
    return {table: number for table, number in sorted(rows.items()) if number > 0}
