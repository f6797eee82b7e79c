"""Letting old data go, and forgetting a user or a server."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from subagents.control.audit import record
from subagents.errors import GoferError, UsageError
from subagents.text import count

if TYPE_CHECKING:
    from subagents.context import Caller
    from subagents.engine import Engine
    from subagents.store.erasure import Erasure

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600


async def forget(
    engine: Engine, by: Caller, *, guild_id: str | None, user_id: str | None, confirmed: bool
) -> dict[str, int]:
    """Erase a server's data, a user's, or a user's in one server. Gives the rows by table.

    Unless `confirmed`, the rows are only counted.
    """
    if not guild_id and not user_id:
        raise UsageError("Say whom to forget: a user, a server, or a user in one server.")
    if not engine.has_store:
        return {}
    store = await engine.store()
    from subagents.store.erasure import belonging_to, scrub

    erasures = await asyncio.to_thread(list, belonging_to(guild_id, user_id))
    if not confirmed:
        return await store.read(lambda s: _by_table((one, one.count(s)) for one in erasures))
    erased = await _erase(engine, erasures)
    if erased:
        # Without the id, which is part of what was to be forgotten.
        whose = "a user's" if user_id else "a server's"
        await record(engine, by, "forgot", f"{whose} data, {count(sum(erased.values()), 'row')}")
    await store.read(scrub)
    return erased


async def sweep(engine: Engine) -> None:
    """Delete the history that is past its time."""
    if not engine.has_store:
        return
    try:
        await engine.store()
        from subagents.store.erasure import expired

        await _erase(engine, await asyncio.to_thread(list, expired(engine.settings)))
    except GoferError as error:
        log.warning("Old data was not deleted. %s", error)


async def sweep_if_due(engine: Engine) -> None:
    """For commands that come and go: a file's age says when the last sweep was."""
    mark = engine.settings.home / "swept"
    try:
        is_new = not mark.exists()
        if not is_new and time.time() - mark.stat().st_mtime < SWEEP_SECONDS:
            return
        mark.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        mark.touch()
    except OSError:
        is_new = False
    if not is_new:
        await sweep(engine)


async def _erase(engine: Engine, erasures: list[Erasure]) -> dict[str, int]:
    store = await engine.store()
    # Files go first: if that fails, the rows that lead to them are there for another try.
    for erasure in erasures:
        cleanup = erasure.lifetime.cleanup if erasure.empties is None else None
        if cleanup and (rows := await store.read(erasure.rows)):
            await cleanup(engine, rows)
    return await store.write(lambda s: _by_table((one, one.apply(s)) for one in erasures))


def _by_table(counts: Iterable[tuple[Erasure, int]]) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for erasure, number in counts:
        rows[erasure.table.name] += number
    return dict(sorted((+rows).items()))
