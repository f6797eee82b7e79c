"""This process as one of DBOS's executors. DBOS runs only while something here needs it."""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, ClassVar, TypeVar

from dbos._error import DBOSException
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from subagents.base.errors import GoferError
from subagents.engine import Engine, per_engine
from subagents.jobs import queues
from subagents.jobs.presence import (
    Presence,
    dead_processes,
    living_processes,
    remove_dead_processes,
)
from subagents.store.pipelines import PipelineRunRow

log = logging.getLogger(__name__)

T = TypeVar("T")

_HEARTBEAT_SECONDS = 1.0
_HEARTBEATS_PER_TIMEOUT = 4
_CLEANUP_SECONDS = 3600
# How long to wait for another Engine in this process to be done with DBOS.
_HANDOVER_SECONDS = 20
_HANDOVER_POLL_SECONDS = 0.05


class Executor:
    """Starts DBOS for its first user, stops it after its last, and keeps a heartbeat meanwhile."""

    # A process has room for one DBOS, and so for one executor at a time.
    active: ClassVar["Executor | None"] = None

    def __init__(self, engine: Engine) -> None:
        self.is_worker = False
        # A new one for each launch of DBOS.
        self.presence: Presence | None = None
        self._engine = engine
        self._loop = asyncio.get_running_loop()
        self._users = 0
        self._is_closed = False
        self._heartbeat: asyncio.Task[None] | None = None
        self._steps: set[asyncio.Task[Any]] = set()
        self._changing = asyncio.Lock()

    @property
    def id(self) -> str | None:
        """Return the id that DBOS knows this process by, or None while DBOS is not running."""
        if self.presence and self._heartbeat:
            return self.presence.id
        return None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[str]:
        """Keep DBOS running for the block, which gets the executor's id."""
        self._users += 1
        try:
            await self._start_or_stop()
            assert self.id
            yield self.id
        finally:
            self._users -= 1
            await self._start_or_stop()

    async def run_step(self, step: Callable[[Engine], Awaitable[T]]) -> T:
        """Run a workflow's step on the engine's event loop. Call this from DBOS's event loop."""

        async def tracked() -> T:
            task = asyncio.current_task()
            assert task
            self._steps.add(task)
            try:
                return await step(self._engine)
            finally:
                self._steps.discard(task)

        # The step starts with empty context variables. Otherwise DBOS would take the engine's tasks
        # for a part of the workflow.
        future = contextvars.Context().run(asyncio.run_coroutine_threadsafe, tracked(), self._loop)
        return await asyncio.wrap_future(future)

    async def aclose(self) -> None:
        self._is_closed = True
        await self._start_or_stop()

    async def _start_or_stop(self, *, restart: bool = False) -> None:
        """Start DBOS if someone needs it, and stop it if nobody does.

        With `restart`, a running DBOS is stopped first in any case.
        """

        async def change() -> None:
            async with self._changing:
                if self.presence and (restart or not self._is_needed):
                    await self._stop(self.presence)
                if self.presence is None and self._is_needed:
                    await self._start()

        # The change is shielded from cancelling: half a launch or shutdown leaves threads behind.
        await asyncio.shield(change())

    @property
    def _is_needed(self) -> bool:
        return self._users > 0 and not self._is_closed

    async def _start(self) -> None:
        """Launch DBOS under a new presence, once no other executor in this process is using it."""
        deadline = time.perf_counter() + _HANDOVER_SECONDS
        while Executor.active:
            if time.perf_counter() > deadline:
                raise GoferError(
                    "Another Engine in this process is running a pipeline, and only one can at a "
                    "time. Start this work with that Engine, or wait until it has finished."
                )
            await asyncio.sleep(_HANDOVER_POLL_SECONDS)
        settings = self._engine.settings
        presence = Presence(settings, is_worker=self.is_worker)
        self.presence = presence
        Executor.active = self
        try:
            await self._engine.database.write(presence.register)
            await asyncio.to_thread(queues.launch, settings, presence.id, is_worker=self.is_worker)
        except BaseException as error:
            await self._stop(presence)
            if isinstance(error, DBOSException | SQLAlchemyError | OSError):
                # SQLAlchemy keeps the database driver's own error in `orig`.
                reason = str(getattr(error, "orig", None) or error).partition("\n")[0]
                raise GoferError(
                    f"Cannot set up the workflow tables ({self._engine.redact(reason)}). "
                    "Check that Gofer may write in GOFER_HOME and create the schema dbos."
                ) from error
            raise
        # The heartbeat gets empty context variables, since it outlives the command that starts it.
        beating = self._keep_beating(presence)
        self._heartbeat = contextvars.Context().run(asyncio.create_task, beating)

    async def _stop(self, presence: Presence) -> None:
        """Shut DBOS down, cancel the steps that are under way, and give up `presence`."""
        if self._heartbeat:
            self._heartbeat.cancel()
        self._heartbeat = None
        try:
            await asyncio.to_thread(queues.shut_down)
            await cancel_once_and_wait(self._steps)
            with suppress(GoferError):  # If the database is down, the heartbeat expires by itself.
                await self._engine.database.write(presence.leave)
        finally:
            presence.unlock()
            self.presence = None
            Executor.active = None

    async def _keep_beating(self, presence: Presence) -> None:
        """Renew the heartbeat, requeue the work of dead executors, and delete old workflows."""
        timeout = self._engine.settings.worker_timeout
        pause = min(_HEARTBEAT_SECONDS, timeout / _HEARTBEATS_PER_TIMEOUT)
        cleaned_at = -math.inf
        while True:
            await asyncio.sleep(pause)
            try:
                if not await self._engine.database.write(presence.renew_heartbeat):
                    log.warning("This process was taken for dead, and starts afresh.")
                    await self._start_or_stop(restart=True)
                    return
                await self._requeue_work_of_dead_executors()
                if time.perf_counter() - cleaned_at > _CLEANUP_SECONDS:
                    await self._delete_old_workflows()
                    cleaned_at = time.perf_counter()
            except (GoferError, DBOSException, SQLAlchemyError) as error:
                log.warning("The heartbeat failed. %s", str(error).partition("\n")[0])

    async def _requeue_work_of_dead_executors(self) -> None:
        database = self._engine.database
        settings = self._engine.settings
        # Busy workers are read before the living, or one that starts in between would seem dead.
        busy = await asyncio.to_thread(queues.busy_workers)
        living = await database.read(partial(living_processes, settings=settings))
        dead = busy.difference(living)
        if await database.read(partial(dead_processes, settings=settings)):
            dead.update(await database.write(partial(remove_dead_processes, settings=settings)))
        if dead:
            await asyncio.to_thread(queues.requeue_work_of, dead)

    async def _delete_old_workflows(self) -> None:
        query = select(PipelineRunRow.id).filter_by(state="running")
        unfinished = await self._engine.database.read(lambda session: set(session.scalars(query)))
        await asyncio.to_thread(queues.delete_old_workflows, unfinished)


async def cancel_once_and_wait(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait for their ends. Cancelling twice would cut their clean-up short."""
    running = list(tasks)
    for task in running:
        if not task.cancelling():
            task.cancel()
    if running:
        await asyncio.wait(running)


@per_engine
def executor_of(engine: Engine) -> Executor:
    return Executor(engine)


async def on_engine(step: Callable[[Engine], Awaitable[T]]) -> T:
    """Run a workflow's step on the event loop of the engine that has started DBOS."""
    assert Executor.active
    return await Executor.active.run_step(step)
