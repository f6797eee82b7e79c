"""Keeping the events of a run, and reading them for `gofer trace`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, TypeVar

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GoferError, UsageError
from subagents.base.serial import to_json
from subagents.base.text import shorten
from subagents.core.context import BaseContext
from subagents.core.events import Event, Finished, ModelCalled, TextArrived
from subagents.monitoring.delegated import Delegated, delegated_in

log = logging.getLogger(__name__)

C = TypeVar("C", bound=BaseContext)

LAST = "last"


@dataclass(frozen=True)
class TracedRun:
    id: str
    created_at: datetime
    name: str
    user_id: str | None
    ending: str
    seconds: float
    cost_usd: float | None


@dataclass(frozen=True)
class FullTrace(TracedRun):
    events: list[dict[str, Any]]
    delegation: Delegated | None


async def recent_traces(context: BaseContext, prefix: str = "", most: int = 20) -> list[TracedRun]:
    """The newest first."""
    if not context.database.exists:
        return []
    database = await context.database.load()
    from subagents.store.traces import list_traces

    rows = await database.read(lambda session: list_traces(session, context.settings, prefix, most))
    return [TracedRun(*(getattr(row, item.name) for item in fields(TracedRun))) for row in rows]


async def open_trace(context: BaseContext, wanted: str) -> FullTrace:
    """The trace whose id starts with `wanted`, or the newest one for `last`."""
    wanted = wanted.strip().lower()
    found = await recent_traces(context, *(("", 1) if wanted == LAST else (wanted, 2)))
    if found[1:]:
        raise UsageError(f"Several traces start with {wanted}. Give more of the id.")
    if found:
        from subagents.store.traces import TraceRow

        database = await context.database.load()
        row = await database.read(lambda session: session.get(TraceRow, found[0].id))
        if row:
            return FullTrace(
                **vars(found[0]), events=row.events, delegation=delegated_in(row.events)
            )
    raise GoferError(
        f"There is no trace {shorten(wanted, 40)}. They are kept for "
        f"{context.settings.trace_days:g} days; gofer trace lists them."
    )


@asynccontextmanager
async def traced(context: C) -> AsyncIterator[C]:
    """For a run's outermost step: listen to it, and store it if a model had a part in it."""
    if context.current:
        yield context
        return
    events: list[tuple[float, Event]] = []

    def keep(event: Event) -> None:
        if not isinstance(event, TextArrived):
            events.append((event.span.root.seconds, event))

    try:
        yield context.listening(keep)
    finally:
        if any(isinstance(event, ModelCalled) for _, event in events):
            # A copy, since a request that others have joined can outlive this run.
            await finish_even_if_cancelled(_save(context, [*events]))


async def _save(context: BaseContext, events: list[tuple[float, Event]]) -> None:
    database = await context.database.load()
    from subagents.store.traces import save_trace

    seconds, last = events[-1]
    root = last.span.root
    entries = [_entry(at, event) for at, event in events]
    row = {
        "id": root.id,
        "guild_id": context.caller.guild_id,
        "user_id": context.caller.user_id,
        "name": root.name,
        "ending": last.ending if isinstance(last, Finished) else "stopped",
        "seconds": seconds,
        "cost_usd": root.usage.cost_usd,
        "events": await asyncio.to_thread(context.redact.deep, entries),
    }
    try:
        await database.write(lambda session: save_trace(session, row, context.settings))
    except GoferError as error:
        log.warning("The trace was not saved. %s", error)


def _entry(at: float, event: Event) -> dict[str, Any]:
    span = event.span
    return {
        "event": type(event).__name__,
        "at": round(at, 3),
        "span": span.id,
        "parent": span.parent and span.parent.id,
        "depth": sum(1 for _ in span.lineage()) - 1,
        "name": span.name,
        "label": span.label,
    } | {
        item.name: to_json(getattr(event, item.name))
        for item in fields(event)
        if item.name != "span" and item.metadata.get("json", True)
    }
