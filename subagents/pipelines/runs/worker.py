"""`gofer worker`: taking tasks from the shared queue, and finishing the runs of dead hosts."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from subagents.admin.budgets import without_rate
from subagents.agents.subagent_run import load_loop
from subagents.base.errors import GoferError
from subagents.engine import Engine
from subagents.jobs.executor import executor_of
from subagents.jobs.records import unfinished_jobs
from subagents.pipelines.runs.contexts import hosting_context
from subagents.pipelines.runs.history import report_on
from subagents.pipelines.runs.records import orphaned_runs, stored_plan
from subagents.pipelines.runs.run import PipelineRun
from subagents.settings.models import choose_models

log = logging.getLogger(__name__)

_ORPHAN_POLL_SECONDS = 1.0
# A run that could not be adopted is tried again: someone may have fetched its commits meanwhile.
_RETRY_SECONDS = 60.0


async def work(engine: Engine, ready: Callable[[], object] = lambda: None) -> None:
    """Take tasks and adopt orphaned runs until cancelled. `ready` is called when work begins.

    Tasks that are under way at the end go back on the queue.
    """
    executor = executor_of(engine)
    executor.is_worker = True
    await engine.runner.warm_up()
    await load_loop()
    adopting: dict[str, asyncio.Task[None]] = {}
    async with executor.running(), asyncio.TaskGroup() as group:
        ready()
        while True:
            try:
                orphans = await _orphans(engine)
            except GoferError as error:
                log.warning("%s", error)
                orphans = []
            adopting = {run: task for run, task in adopting.items() if not task.done()}
            for run in set(orphans).difference(adopting):
                adopting[run] = group.create_task(_adopt(engine, run))
            await asyncio.sleep(_ORPHAN_POLL_SECONDS)


async def _orphans(engine: Engine) -> list[str]:
    return await engine.database.read(lambda session: orphaned_runs(session, engine.settings))


async def _is_a_channel_waiting(engine: Engine, run: str) -> bool:
    """Return whether a job of a bot's has yet to deliver the run's report."""
    jobs = await engine.database.read(unfinished_jobs)
    return any(job.request.get("run") == run for job in jobs)


async def _adopt(engine: Engine, id: str) -> None:
    """Host an orphaned run to its end. After a failure, wait before it is tried again."""
    try:
        plan = await stored_plan(engine.database, id)
        choose_models(engine.settings, "subagent", plan.model)  # This raises without a key.
        context = await engine.context(plan.caller)
        context = replace(context, limits=without_rate(context.limits))
        # This raises OutOfReach if this worker cannot see the run's code.
        await hosting_context(plan, await report_on(context, id), context)
        if plan.staying and await _is_a_channel_waiting(engine, id):
            # Give the bot time to come back, since only the bot can ask for an approval.
            await asyncio.sleep(engine.settings.worker_timeout)
            if id not in await _orphans(engine):
                return
        log.info("Adopting run %s of %s.", id, plan.pipeline.name)
        report = await PipelineRun(context, id, plan).follow(context, stops_if_cancelled=False)
        log.info("Run %s: %s.", id, report.status)
    except GoferError as error:
        log.warning("Leaving run %s. %s", id, error)
        await asyncio.sleep(_RETRY_SECONDS)
    except Exception:  # One run must not end the worker.
        log.exception("Run %s failed unexpectedly.", id)
        await asyncio.sleep(_RETRY_SECONDS)
