"""Keeping the events of a run for `gofer trace`."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from subagents.errors import GoferError
from subagents.events import Event, Finished, ModelCalled, TextArrived
from subagents.serial import to_json

if TYPE_CHECKING:
    from subagents.context import Caller
    from subagents.engine import Engine

log = logging.getLogger(__name__)


class Trace:
    """Listens to one run, and stores it if a model had a part in it."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self._engine, self._caller = engine, caller
        self._events: list[tuple[float, Event]] = []

    def __call__(self, event: Event) -> None:
        if not isinstance(event, TextArrived):
            self._events.append((event.span.root.seconds, event))

    async def save(self) -> None:
        # A copy, since a request that others have joined can outlive this run and go on reporting.
        events = [*self._events]
        if not any(isinstance(event, ModelCalled) for _, event in events):
            return
        store = await self._engine.store()
        from subagents.store.traces import save_trace

        seconds, last = events[-1]
        root, entries = last.span.root, [_entry(at, event) for at, event in events]
        row = {
            "id": root.id,
            "guild_id": self._caller.guild_id,
            "user_id": self._caller.user_id,
            "name": root.name,
            "ending": last.ending if isinstance(last, Finished) else "stopped",
            "seconds": seconds,
            "cost_usd": root.usage.cost_usd,
            "events": await asyncio.to_thread(self._engine.redact.deep, entries),
        }
        try:
            await store.write(lambda session: save_trace(session, row, self._engine.settings))
        except GoferError as error:
            log.warning("The trace was not saved. %s", error)


def _entry(at: float, event: Event) -> dict[str, Any]:
    span = event.span
    return {
        "event": type(event).__name__,
        "at": round(at, 3),
        "span": span.id,
        "depth": sum(1 for _ in span.lineage()) - 1,
        "name": span.name,
        "label": span.label,
    } | {
        item.name: to_json(getattr(event, item.name))
        for item in fields(event)
        if item.name != "span" and item.metadata.get("json", True)
    }
