"""Starting and resuming runs."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from subagents.engine import Context
from subagents.jobs.executor import executor_of
from subagents.jobs.presence import living_processes
from subagents.pipelines.definition import Pipeline
from subagents.pipelines.report import RunReport
from subagents.pipelines.runs import records
from subagents.pipelines.runs.contexts import hosting_context
from subagents.pipelines.runs.history import report_on
from subagents.pipelines.runs.plan import make_plan
from subagents.pipelines.runs.records import stored_plan
from subagents.pipelines.runs.run import PipelineRun
from subagents.store.pipelines import PipelineRunRow


async def run_pipeline(
    context: Context, pipeline: Pipeline, inputs: Mapping[str, str] | None = None
) -> RunReport:
    """Run a pipeline to its end. A task's failure is in the report. Cancelling stops the run."""
    async with start_run(context, pipeline, inputs or {}) as run:
        return await run.follow(context)


@asynccontextmanager
async def start_run(
    context: Context,
    pipeline: Pipeline,
    inputs: Mapping[str, str],
    *,
    repository: str | None = None,
    run_id: str | None = None,
) -> AsyncIterator[PipelineRun]:
    """Yield a new run to `follow`, or the very same run if a crash has left it unfinished.

    `repository` is the name of the one that holds the pipeline's file. With a `run_id` that is
    stored already, that run is yielded. Without one, the id is random.
    """
    plan = await make_plan(context, pipeline, inputs, repository)
    new_id = run_id or os.urandom(6).hex()
    database = context.database
    fingerprint = await asyncio.to_thread(plan.fingerprint)

    def begin(session: Session, executor_id: str) -> tuple[str, bool]:
        """Store a new run, or take over a run of the same plan whose host has died.

        Return the run's id, and whether the run is new.
        """
        if session.get(PipelineRunRow, new_id):
            return new_id, False
        if plan.use_cache:  # With --no-cache, the run starts afresh.
            living = living_processes(session, context.settings)
            runs_of_same_plan = select(PipelineRunRow).filter_by(
                state="running", fingerprint=fingerprint
            )
            for row in session.scalars(runs_of_same_plan):
                if row.host not in living:
                    row.host = executor_id
                    return row.id, False
        records.create(session, new_id, plan, fingerprint, executor_id)
        return new_id, True

    async with executor_of(context.engine).running() as executor_id:
        id, is_new = await database.write(lambda session: begin(session, executor_id))
        yield PipelineRun(context, id, plan, is_new=is_new)


@asynccontextmanager
async def attend_run(context: Context, id: str) -> AsyncIterator[PipelineRun]:
    """Yield a stored run to `follow`, as it is.

    Raise OutOfReach if the run needs a host, and this process cannot host it.
    """
    plan = await stored_plan(context.database, id)
    report = await report_on(context, id)
    if report.status not in ("running", "completed"):
        # This is called only for its OutOfReach, before anything about the run is changed.
        await hosting_context(plan, report, context)
    async with executor_of(context.engine).running():
        yield PipelineRun(context, id, plan)


@asynccontextmanager
async def resume_run(
    context: Context, id: str, *, repeat: bool = False
) -> AsyncIterator[PipelineRun]:
    """Yield a stored run to `follow`, with another chance for each task that did not complete.

    A task that may have changed files runs again only with `repeat`.
    """
    database = context.database
    settings = context.settings
    async with attend_run(context, id) as run, executor_of(context.engine).running() as executor_id:
        await database.write(
            lambda session: records.reopen(session, settings, id, executor_id, repeat=repeat)
        )
        yield run
