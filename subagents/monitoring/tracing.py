"""Keeping the events of a run for `gofer trace`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from subagents.events import Event, Finished, ModelCalled, TextArrived
from subagents.serial import to_json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from subagents.context import Caller
    from subagents.engine import Engine


class Trace:
    """Listens to one run, and stores it if a model had a part in it."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self._engine, self._caller = engine, caller
        self._events: list[tuple[float, Event]] = []

    def __call__(self, event: Event) -> None:
        if not isinstance(event, TextArrived):
            self._events.append((event.span.root.seconds, event))

    async def save(self) -> None:
        if not any(isinstance(event, ModelCalled) for _, event in self._events):
            return
        # A copy, since a request that others have joined can outlive this run and go on reporting.
        prepare = partial(self._prepare, [*self._events])
        (await self._engine.store()).prepare_later(prepare)

    def _prepare(self, events: list[tuple[float, Event]]) -> Callable[[Connection], None]:
        from subagents.store.traces import save_trace

        seconds, last = events[-1]
        root = last.span.root
        row = {
            "id": root.id,
            "guild_id": self._caller.guild_id,
            "user_id": self._caller.user_id,
            "name": root.name,
            "ending": last.ending if isinstance(last, Finished) else "stopped",
            "seconds": seconds,
            "cost_usd": root.usage.cost_usd,
            "events": self._engine.redact.deep([_entry(at, event) for at, event in events]),
        }
        return partial(save_trace, row=row, settings=self._engine.settings)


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
