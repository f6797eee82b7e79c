"""What the workflows' steps do, on the engine's event loop."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session

from subagents.base.errors import GoferError
from subagents.engine import Context, Engine, per_engine
from subagents.engine.retry_key import RetryKey
from subagents.jobs.executor import cancel_once_and_wait, executor_of
from subagents.jobs.presence import living_processes
from subagents.pipelines.runs import records
from subagents.pipelines.runs.attempt import Attempt
from subagents.pipelines.runs.contexts import PreparedRun, prepare_for_worker
from subagents.pipelines.runs.patches import pushed_branches, take_patches
from subagents.pipelines.runs.plan import RunPlan
from subagents.store.pipelines import PipelineTaskRow

log = logging.getLogger(__name__)

T = TypeVar("T")

# A worker's answer when it cannot see the run's code.
DECLINED = "declined"
_CLAIM_RETRY_SECONDS = 0.5
_OUTAGE_RETRY_SECONDS = 2.0
_ROUNDS_REMEMBERED = 16


class RunSteps:
    """The steps of the pipeline workflows, and the runs that this process hosts."""

    def __init__(self, engine: Engine) -> None:
        # The runs that this process sees through, by id.
        self.hosted: dict[str, PreparedRun] = {}
        # The workflows that were started here, each as its run, round and executor id.
        self.begun: set[tuple[str, int, str]] = set()
        self._settings = engine.settings
        self._database = engine.database
        self._executor = executor_of(engine)
        # The id of the run that each asyncio task is working for.
        self._working: dict[asyncio.Task[object], str] = {}
        self._patching = asyncio.Lock()
        # A worker prepares each round of a run once, however many of its tasks it takes.
        self._prepare_once = lru_cache(_ROUNDS_REMEMBERED)(
            lambda run, round: asyncio.ensure_future(prepare_for_worker(engine, run))
        )

    async def dependencies(self, run: str) -> dict[str, list[str]]:
        """Return, for each task that has not completed, the tasks that it still waits for."""
        tasks = await self._query_despite_outage(lambda session: records.tasks_of(session, run))
        done = {task.name for task in tasks if task.state == "completed"}
        return {
            task.name: [name for name in task.after if name not in done]
            for task in tasks
            if task.name not in done
        }

    async def goes_to_workers(self, run: str, task: str) -> bool:
        """Return whether a task may run on a worker, and any worker is alive."""
        if run not in self.hosted or task in self.hosted[run].plan.staying:
            return False
        living = await self._query_despite_outage(
            lambda session: living_processes(session, self._settings)
        )
        return any(living.values())  # Each value says whether that process is a worker.

    async def conclude(self, run: str, round: int) -> None:
        """End a run's round, as completed or as failed."""
        await self._query_despite_outage(
            lambda session: records.end(session, run, round), writes=True
        )

    async def perform(self, run: str, round: int, task: str) -> str:
        """Do a task and return its state, or DECLINED if this process cannot reach the run."""
        current_task = asyncio.current_task()
        assert current_task
        self._working[current_task] = run
        try:
            prepared = self.hosted.get(run)
            if prepared is None:
                # The shield keeps one cancelled task from cancelling what the others wait for.
                prepared = await asyncio.shield(self._prepare_once(run, round))
            if prepared is None:
                return DECLINED
            return await self._claim_and_attempt(run, round, task, prepared.plan, prepared.context)
        finally:
            del self._working[current_task]

    async def cancel_tasks(self, run: str) -> None:
        """Cancel this process's tasks of a run, and wait until each has recorded that."""
        await cancel_once_and_wait(
            task for task, its_run in self._working.items() if its_run == run
        )

    async def _claim_and_attempt(
        self, run: str, round: int, name: str, plan: RunPlan, context: Context
    ) -> str:
        """Claim the task `name`, attempt it, and store how that went. Return the task's state."""
        settings = self._settings
        assert self._executor.presence
        executor_id = self._executor.presence.id
        claim = partial(
            records.claim, settings=settings, run=run, round=round, name=name, executor=executor_id
        )
        while (answer := await self._query_despite_outage(claim, writes=True)) == records.BUSY:
            await asyncio.sleep(_CLAIM_RETRY_SECONDS)
        if answer != records.CLAIMED:
            return answer
        note_write = partial(records.note_write, run=run, name=name, executor=executor_id)
        attempt = Attempt(plan, name, partial(self._query_despite_outage, note_write, writes=True))
        try:
            earlier = await self._query_despite_outage(
                lambda session: _task_results(session, run, attempt.task.after)
            )
            context = replace(context, retry_key=RetryKey(plan.pipeline.name, f"{run}/{name}"))
            await attempt.run(context, earlier, partial(self._keep_patches, run, context))
        finally:
            finish = partial(
                records.finish,
                run=run,
                name=name,
                executor=executor_id,
                state=attempt.state,
                outcome=attempt.outcome,
                wrote=attempt.wrote,
            )
            await self._query_despite_outage(finish, writes=True)
        log.info("Run %s: %s: %s.", run, name, attempt.state)
        return attempt.state

    async def _keep_patches(self, run: str, context: Context) -> None:
        """Store the run's patches and pushed branches, so that they survive a crash."""
        async with self._patching:
            patches = await take_patches(context)
            branches = pushed_branches(context)

            def keep(session: Session) -> None:
                records.attach(session, run, patches)
                records.keep_pushed_branches(session, run, branches)

            if patches or branches:
                await self._query_despite_outage(keep, writes=True)

    async def _query_despite_outage(
        self, work: Callable[[Session], T], *, writes: bool = False
    ) -> T:
        """Run `work` on the database, and try again for as long as the database is down.

        The outage is not raised, because a failed step would end the whole run.
        """
        database = self._database
        current_task = asyncio.current_task()
        while True:
            query = asyncio.ensure_future((database.write if writes else database.read)(work))
            try:
                return await asyncio.shield(query)
            except asyncio.CancelledError:
                # Wait for the query, whose thread goes on, so that no later write overtakes it.
                await asyncio.gather(query, return_exceptions=True)
                raise
            except GoferError as error:
                if not is_outage(error) or (current_task and current_task.cancelling()):
                    raise
                log.warning("%s Trying again.", error)
            await asyncio.sleep(_OUTAGE_RETRY_SECONDS)


@per_engine
def steps_of(engine: Engine) -> RunSteps:
    return RunSteps(engine)


def is_outage(error: Exception) -> bool:
    """Return whether the database could not be reached. Any other fault would come again."""
    cause = error.__cause__ if isinstance(error, GoferError) else error
    return isinstance(cause, OperationalError | InterfaceError | PoolTimeout)


def _task_results(session: Session, run: str, names: tuple[str, ...]) -> dict[str, str]:
    """Return the results of a run's tasks by name, in the order of `names`."""
    query = select(PipelineTaskRow).filter_by(run_id=run).where(PipelineTaskRow.name.in_(names))
    results = {task.name: records.outcome_of(task).result for task in session.scalars(query)}
    return {name: results[name] for name in names}
