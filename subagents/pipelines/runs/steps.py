"""What the workflows' steps do, on the engine's event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session

from subagents.base.errors import GoferError
from subagents.engine import Context
from subagents.monitoring.presence import census
from subagents.pipelines.runs import records
from subagents.pipelines.runs.attempt import Attempt
from subagents.pipelines.runs.patches import take_patches
from subagents.pipelines.runs.plan import RunPlan
from subagents.pipelines.runs.workflows import DECLINED
from subagents.settings.schema import Settings
from subagents.store.database import Database
from subagents.store.pipelines import PipelineTaskRow

log = logging.getLogger(__name__)

T = TypeVar("T")

# Gives the plan and the context of a run that another process hosts, if it is within reach.
Visit = Callable[[str], Awaitable[tuple[RunPlan, Context] | None]]

_PAUSE_SECONDS = 0.5
_ROUNDS_REMEMBERED = 16


class RunSteps:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        visit: Visit,
        executor: str,
        hosted: dict[str, tuple[RunPlan, Context]],
    ) -> None:
        self._settings = settings
        self._database = database
        self._executor = executor
        self._hosted = hosted
        self._working: dict[asyncio.Task[object], str] = {}
        self._patching = asyncio.Lock()
        self._visit = lru_cache(_ROUNDS_REMEMBERED)(
            lambda run, round: asyncio.ensure_future(visit(run))
        )

    async def dependencies(self, run: str) -> dict[str, list[str]]:
        tasks = await self._insist(lambda session: records.tasks_of(session, run))
        done = {task.name for task in tasks if task.state == "completed"}
        return {
            task.name: [name for name in task.after if name not in done]
            for task in tasks
            if task.name not in done
        }

    async def travels(self, run: str, task: str) -> bool:
        if run not in self._hosted or task in self._hosted[run][0].staying:
            return False
        living, _ = await self._insist(lambda session: census(session, self._settings))
        return any(living.values())

    async def conclude(self, run: str, round: int) -> None:
        await self._insist(lambda session: records.end(session, run, round), writes=True)

    async def perform(self, run: str, round: int, task: str) -> str:
        this = asyncio.current_task()
        assert this
        self._working[this] = run
        try:
            prepared = self._hosted.get(run) or await asyncio.shield(self._visit(run, round))
            return await self._perform(run, round, task, *prepared) if prepared else DECLINED
        finally:
            del self._working[this]

    async def cut_short(self, run: str | None = None) -> None:
        """Cancel the tasks of one run, or all, and wait until each has recorded that."""
        tasks = [task for task, of in self._working.items() if run in (None, of)]
        if tasks:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)

    async def _perform(
        self, run: str, round: int, name: str, plan: RunPlan, context: Context
    ) -> str:
        settings = self._settings
        me = self._executor
        claim = partial(
            records.claim, settings=settings, run=run, round=round, name=name, executor=me
        )
        while (answer := await self._insist(claim, writes=True)) == records.BUSY:
            await asyncio.sleep(_PAUSE_SECONDS)
        if answer != records.CLAIMED:
            return answer
        note_write = partial(records.note_write, run=run, name=name, executor=me)
        attempt = Attempt(plan, name, partial(self._insist, note_write, writes=True))
        try:
            earlier = await self._insist(lambda session: _results(session, run, attempt.task.after))
            await attempt.run(context, earlier, partial(self._keep_patches, run, context))
        finally:
            finish = partial(
                records.finish,
                run=run,
                name=name,
                executor=me,
                state=attempt.state,
                outcome=attempt.outcome,
                wrote=attempt.wrote,
            )
            await self._insist(finish, writes=True)
        log.info("Run %s: %s: %s.", run, name, attempt.state)
        return attempt.state

    async def _keep_patches(self, run: str, context: Context) -> None:
        async with self._patching:
            patches = await take_patches(context)
            if patches:
                await self._insist(lambda s: records.attach(s, run, patches), writes=True)

    async def _insist(self, work: Callable[[Session], T], *, writes: bool = False) -> T:
        """Wait for a database that is down, since a failed step would end the run."""
        database = self._database
        this = asyncio.current_task()
        while True:
            query = asyncio.ensure_future((database.write if writes else database.read)(work))
            try:
                return await asyncio.shield(query)
            except asyncio.CancelledError:  # Its thread goes on, and later writes must come later.
                await asyncio.gather(query, return_exceptions=True)
                raise
            except GoferError as error:
                if not is_outage(error) or (this and this.cancelling()):
                    raise
                log.warning("%s Trying again.", error)
            await asyncio.sleep(_PAUSE_SECONDS * 4)


def is_outage(error: Exception) -> bool:
    """Whether the database could not be reached. Any other fault would come again."""
    cause = error.__cause__ if isinstance(error, GoferError) else error
    return isinstance(cause, OperationalError | InterfaceError | PoolTimeout)


def _results(session: Session, run: str, names: tuple[str, ...]) -> dict[str, str]:
    query = select(PipelineTaskRow).filter_by(run_id=run).where(PipelineTaskRow.name.in_(names))
    found = {task.name: records.outcome_of(task).result for task in session.scalars(query)}
    return {name: found[name] for name in names}
