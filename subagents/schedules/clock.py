"""Keeping DBOS's schedules in step with Gofer's. DBOS is loaded once there is one to keep."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import datetime
from typing import TYPE_CHECKING

from subagents.base.imports import import_heavy
from subagents.engine import Engine
from subagents.pipelines.runs.ticks import tick_listener
from subagents.schedules.records import Schedule, all_schedules

if TYPE_CHECKING:
    from subagents.pipelines.runs.executor import Executor


class ScheduleClock:
    def __init__(
        self,
        engine: Engine,
        name: str,
        is_mine: Callable[[Schedule], bool],
        on_tick: Callable[[str, datetime], object],
    ) -> None:
        """Each tick is heard by one of the processes whose clocks have this `name`."""
        self._engine = engine
        self._is_mine = is_mine
        self._queue = f"gofer-ticks-{name}"
        self._listener = tick_listener(engine)
        self._listener.queue = self._queue
        self._listener.on_tick = on_tick
        self._duty: AsyncExitStack | None = None
        self._executor: Executor | None = None
        self._changing = asyncio.Lock()

    @property
    def host(self) -> str | None:
        """This process among the living, while it keeps any schedule."""
        return self._executor.id if self._executor and self._duty else None

    async def reconcile(self) -> list[Schedule]:
        """Gives the schedules that now tick here."""
        async with self._changing:
            stored = await all_schedules(self._engine.database)
            active = [one for one in stored if not one.paused_at and self._is_mine(one)]
            if active or self._duty:
                await self._set(active)
            if not active:
                await self._rest()
            return active

    def stop_hearing(self) -> None:
        self._listener.on_tick = None

    async def aclose(self) -> None:
        async with self._changing:
            await self._rest()

    async def _set(self, schedules: list[Schedule]) -> None:
        await asyncio.to_thread(import_heavy, "subagents.pipelines.runs.executor")
        from subagents.pipelines.runs.executor import executor_of
        from subagents.pipelines.runs.queues import set_ticks

        self._executor = executor_of(self._engine)
        on_duty = self._executor.on_duty
        # Entered each time, which also starts DBOS again if a fresh start of it has failed.
        async with on_duty():
            if self._duty is None:
                duty = AsyncExitStack()
                await duty.enter_async_context(on_duty())
                self._duty = duty
            wanted = {one.id: (one.timetable.cron, one.timetable.timezone) for one in schedules}
            await asyncio.to_thread(set_ticks, self._queue, wanted)

    async def _rest(self) -> None:
        duty = self._duty
        self._duty = None
        if duty:
            await duty.aclose()
