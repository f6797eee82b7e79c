"""Traces: the stored events of a run, as `gofer trace` shows them."""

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
from subagents.monitoring.delegated import DelegationSummary, summarise_delegation

log = logging.getLogger(__name__)

C = TypeVar("C", bound=BaseContext)

LAST = "last"


@dataclass(frozen=True)
class TracedRun:
    """The summary of one stored trace."""

    id: str
    created_at: datetime
    name: str
    user_id: str | None
    ending: str
    seconds: float
    cost_usd: float | None


@dataclass(frozen=True)
class FullTrace(TracedRun):
    """A stored trace with its events, and a summary of its subagents if any ran."""

    events: list[dict[str, Any]]
    delegation: DelegationSummary | None


async def recent_traces(context: BaseContext, prefix: str = "", most: int = 20) -> list[TracedRun]:
    """Return up to `most` traces whose id starts with `prefix`, the newest first."""
    if not context.database.exists:
        return []
    database = await context.database.load()
    from subagents.store.traces import list_traces

    rows = await database.read(lambda session: list_traces(session, context.settings, prefix, most))
    return [TracedRun(*(getattr(row, item.name) for item in fields(TracedRun))) for row in rows]


async def open_trace(context: BaseContext, wanted: str) -> FullTrace:
    """Return the trace whose id starts with `wanted`, or the newest one for `last`."""
    wanted = wanted.strip().lower()
    if wanted == LAST:
        matches = await recent_traces(context, most=1)
    else:
        matches = await recent_traces(context, prefix=wanted, most=2)
    if len(matches) > 1:
        raise UsageError(f"Several traces start with {wanted}. Give more of the id.")
    if matches:
        from subagents.store.traces import TraceRow

        run = matches[0]
        database = await context.database.load()
        row = await database.read(lambda session: session.get(TraceRow, run.id))
        if row:
            return FullTrace(
                **vars(run), events=row.events, delegation=summarise_delegation(row.events)
            )
    raise GoferError(
        f"There is no trace {shorten(wanted, 40)}. Traces are kept for "
        f"{context.settings.trace_days:g} days; gofer trace lists them."
    )


@asynccontextmanager
async def traced(context: C) -> AsyncIterator[C]:
    """Yield a context whose events are stored as a trace at the end, if a model was called.

    Inside a run that has already started, the context is yielded unchanged.
    """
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
            # Save a copy: a request that other runs have joined can add events after this run ends.
            await finish_even_if_cancelled(_save_trace(context, [*events]))


async def _save_trace(context: BaseContext, events: list[tuple[float, Event]]) -> None:
    """Redact and store a run's events, each with its offset in seconds. A failure is logged."""
    database = await context.database.load()
    from subagents.store.traces import save_trace

    seconds, last_event = events[-1]
    root = last_event.span.root
    entries = [_event_as_json(offset, event) for offset, event in events]
    row = {
        "id": root.id,
        "guild_id": context.caller.guild_id,
        "user_id": context.caller.user_id,
        "name": root.name,
        "ending": last_event.ending if isinstance(last_event, Finished) else "stopped",
        "seconds": seconds,
        "cost_usd": root.usage.cost_usd,
        "events": await asyncio.to_thread(context.redact.deep, entries),
    }
    try:
        await database.write(lambda session: save_trace(session, row, context.settings))
    except GoferError as error:
        log.warning("The trace was not saved. %s", error)


def _event_as_json(offset: float, event: Event) -> dict[str, Any]:
    """Return an event as it is stored. `offset` is the seconds since its run started."""
    span = event.span
    entry = {
        "event": type(event).__name__,
        "at": round(offset, 3),
        "span": span.id,
        "parent": span.parent.id if span.parent else None,
        "depth": len(list(span.lineage())) - 1,
        "name": span.name,
        "label": span.label,
    }
    for field in fields(event):
        if field.name != "span" and field.metadata.get("json", True):
            entry[field.name] = to_json(getattr(event, field.name))
    return entry
