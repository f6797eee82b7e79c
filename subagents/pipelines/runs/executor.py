"""This process as one of DBOS's executors. DBOS runs only while something here needs it."""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from dbos._error import DBOSException
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from subagents.base.errors import GoferError
from subagents.engine import Context, Engine, per_engine
from subagents.monitoring.presence import Presence, census, remove_dead_processes
from subagents.pipelines.runs import queues
from subagents.pipelines.runs.contexts import visit
from subagents.pipelines.runs.plan import RunPlan
from subagents.pipelines.runs.steps import RunSteps
from subagents.pipelines.runs.ticks import tick_listener
from subagents.pipelines.runs.workflows import Binding, bound
from subagents.store.pipelines import PipelineRunRow
from subagents.testing.run_requests import do_job

log = logging.getLogger(__name__)

_WATCH_SECONDS = 1.0
_TIDY_SECONDS = 3600
_HANDOVER_SECONDS = 20


class Executor:
    def __init__(self, engine: Engine) -> None:
        self._settings = engine.settings
        self._database = engine.database
        self._redact = engine.redact
        self._visit = partial(visit, engine)
        self._run_tests = partial(do_job, engine)
        self._ticks = tick_listener(engine)
        # The runs that this process sees through.
        self.hosted: dict[str, tuple[RunPlan, Context]] = {}
        # The workflows of runs that were started here: by run, round and executor id.
        self.begun: set[tuple[str, int, str]] = set()
        self.is_worker = False
        self._users = 0
        self._shift: tuple[Presence, RunSteps] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._changing = asyncio.Lock()

    @property
    def id(self) -> str | None:
        """None while DBOS is not running."""
        return self._shift[0].id if self._shift and self._watching else None

    @asynccontextmanager
    async def on_duty(self) -> AsyncIterator[str]:
        self._users += 1
        try:
            await self._settle()
            assert self.id
            yield self.id
        finally:
            self._users -= 1
            await self._settle()

    async def cut_short(self, run: str) -> None:
        if self._shift:
            await self._shift[1].cut_short(run)

    async def aclose(self) -> None:
        self._users = -(2**31)
        await self._settle()

    async def _settle(self, *, afresh: bool = False) -> None:
        async def settle() -> None:
            async with self._changing:
                if self._shift and (afresh or self._users <= 0):
                    await self._stop()
                if not self._shift and self._users > 0:
                    await self._start()

        # Half a launch or half a shutdown would leave threads behind.
        await asyncio.shield(settle())

    async def _start(self) -> None:
        deadline = time.perf_counter() + _HANDOVER_SECONDS
        while bound:
            if time.perf_counter() > deadline:
                raise GoferError("Another Engine in this process is running a pipeline. Use it.")
            await asyncio.sleep(0.05)
        settings = self._settings
        presence = Presence(settings, is_worker=self.is_worker)
        steps = RunSteps(settings, self._database, self._visit, presence.id, self.hosted)
        self._shift = presence, steps
        bound.append(Binding(steps, asyncio.get_running_loop(), self._run_tests, self._ticks))
        try:
            await self._database.write(presence.arrive)
            await asyncio.to_thread(
                queues.launch,
                settings,
                presence.id,
                is_worker=self.is_worker,
                ticks=self._ticks.queue,
            )
        except BaseException as error:
            await self._stop()
            if isinstance(error, DBOSException | SQLAlchemyError | OSError):
                reason = str(getattr(error, "orig", None) or error).partition("\n")[0]
                raise GoferError(
                    f"Cannot set up the workflow tables ({self._redact(reason)}). "
                    "Check that Gofer may write in GOFER_HOME and create the schema dbos."
                ) from error
            raise
        # In a context of its own: it outlives whichever command happened to come first.
        self._watching = contextvars.Context().run(asyncio.create_task, self._watch(presence))

    async def _stop(self) -> None:
        assert self._shift
        presence, steps = self._shift
        if self._watching:
            self._watching.cancel()
        self._watching = None
        try:
            await asyncio.to_thread(queues.shut_down)
            await steps.cut_short()
            with suppress(GoferError):  # Then its heartbeat runs out.
                await self._database.write(presence.leave)
        finally:
            presence.unlock()
            self._shift = None
            self.begun.clear()
            bound.clear()

    async def _watch(self, presence: Presence) -> None:
        database = self._database
        settings = self._settings
        running = select(PipelineRunRow.id).filter_by(state="running")
        tidied = -math.inf
        while True:
            await asyncio.sleep(min(_WATCH_SECONDS, settings.worker_timeout / 4))
            try:
                if not await database.write(presence.beat):
                    log.warning("This process was taken for dead, and starts afresh.")
                    return await self._settle(afresh=True)
                await self._release_the_dead()
                if time.perf_counter() - tidied > _TIDY_SECONDS:
                    kept = await database.read(lambda session: set(session.scalars(running)))
                    await asyncio.to_thread(queues.discard_all_but, kept)
                    tidied = time.perf_counter()
            except (GoferError, DBOSException, SQLAlchemyError) as error:
                log.warning("The heartbeat failed. %s", str(error).partition("\n")[0])

    async def _release_the_dead(self) -> None:
        database = self._database
        settings = self._settings
        # In this order, a worker that starts in between is not missing from the living.
        busy = await asyncio.to_thread(queues.busy_workers)
        living, dead = await database.read(lambda session: census(session, settings))
        if dead:
            dead = await database.write(lambda session: remove_dead_processes(session, settings))
        gone = busy.difference(living).union(dead)
        if gone:
            await asyncio.to_thread(queues.release, gone)


@per_engine
def executor_of(engine: Engine) -> Executor:
    return Executor(engine)
