"""Reading the traces that runs left."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from subagents.engine import Engine
from subagents.errors import GoferError, UsageError
from subagents.text import shorten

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


async def recent_traces(engine: Engine, prefix: str = "", most: int = 20) -> list[TracedRun]:
    """The newest first."""
    if not engine.has_store:
        return []
    store = await engine.store()
    from subagents.store.traces import list_traces

    rows = await store.read(lambda session: list_traces(session, engine.settings, prefix, most))
    return [TracedRun(*(getattr(row, item.name) for item in fields(TracedRun))) for row in rows]


async def open_trace(engine: Engine, wanted: str) -> FullTrace:
    """The trace whose id starts with `wanted`, or the newest one for `last`."""
    wanted = wanted.strip().lower()
    found = await recent_traces(engine, *(("", 1) if wanted == LAST else (wanted, 2)))
    if found[1:]:
        raise UsageError(f"Several traces start with {wanted}. Give more of the id.")
    if found:
        from subagents.store.traces import TraceRow

        store = await engine.store()
        if row := await store.read(lambda session: session.get(TraceRow, found[0].id)):
            return FullTrace(**vars(found[0]), events=row.events)
    raise GoferError(
        f"There is no trace {shorten(wanted, 40)}. They are kept for "
        f"{engine.settings.trace_days:g} days; gofer trace lists them."
    )
