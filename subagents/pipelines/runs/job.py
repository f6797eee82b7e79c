"""A pipeline's run as a job, which shows its progress in a channel and delivers its report."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from subagents.agents.progress import Progress
from subagents.agents.result import ToolActivity
from subagents.base.errors import GoferError
from subagents.base.imports import import_heavy
from subagents.engine import Context
from subagents.jobs.front_end import OwnerNotServed
from subagents.jobs.job import Job, JobKind
from subagents.pipelines.finding import find_pipeline
from subagents.pipelines.report import RunReport

if TYPE_CHECKING:
    from subagents.pipelines.runs.run import PipelineRun


@dataclass(frozen=True)
class PipelineProgress:
    """What the status message of a running pipeline is drawn from."""

    report: RunReport
    # The turns and tools of the tasks that run in this process.
    agents: Progress


@dataclass(frozen=True)
class PipelineResult:
    """How a pipeline's run has ended."""

    report: RunReport
    stopped_by: str | None = None
    # What undoes the run's changes, if it made any.
    checkpoint: str = ""


async def import_runs_module(name: str) -> None:
    """Import a module of this package off the event loop, since DBOS is slow to load."""
    await asyncio.to_thread(import_heavy, f"subagents.pipelines.runs.{name}")


async def run_pipeline_in(
    job: Job, context: Context, name: str, inputs: Mapping[str, str], *, shows_progress: bool = True
) -> PipelineResult:
    """Run the pipeline called `name` as part of `job`, or go on with the run that it has begun."""
    await import_runs_module("hosting")
    from subagents.pipelines.runs import history, hosting

    opening: AbstractAsyncContextManager[PipelineRun]
    if "run" in job.request:
        report = await history.run_status(context, job.request["run"])
        if report.status not in ("running", "interrupted"):
            return PipelineResult(report)
        opening = hosting.attend_run(context, report.id)
    else:
        opening = await _new_run(job, context, name, inputs)
    return await _follow(job, context, opening, shows_progress=shows_progress)


async def _new_run(
    job: Job, context: Context, name: str, inputs: Mapping[str, str]
) -> AbstractAsyncContextManager[PipelineRun]:
    """Load the pipeline called `name`, and return the context manager that starts its run."""
    from subagents.pipelines.runs.hosting import start_run

    file = await find_pipeline(context, name)
    pipeline = await file.load(context)
    repository = file.repository.name if file.repository else None
    # The run's id is derived from the job's. If the process dies before the job has stored the
    # run's id, the next try arrives at the same id, and starts no second run.
    run_id = hashlib.sha256(job.id.encode()).hexdigest()[:12]
    return start_run(context, pipeline, inputs, repository=repository, run_id=run_id)


async def _follow(
    job: Job,
    context: Context,
    opening: AbstractAsyncContextManager[PipelineRun],
    *,
    shows_progress: bool = True,
) -> PipelineResult:
    """Follow a run to its end. If this is cancelled, as at a shutdown, the run can be resumed.

    `opening` is the context manager that starts or resumes the run, and yields it.
    """
    async with opening as run:
        await job.checkpoint(run=run.id)
        latest_report = await run.report()
        agents = Progress(job.note_progress)
        activity = ToolActivity()
        stop_tasks: list[asyncio.Task[RunReport]] = []

        def note_report(report: RunReport) -> None:
            nonlocal latest_report
            latest_report = report
            job.note_progress()

        def waits_for_approval() -> bool:
            return any(step.approvals for step in agents.subagents)

        job.on_stop(lambda: stop_tasks.append(asyncio.create_task(run.stop())))
        if shows_progress:
            await job.show_progress(
                lambda: PipelineProgress(latest_report, agents), waits_for_approval
            )
        listening = context.listening(agents).listening(activity)
        await run.follow(listening, note_report, stops_if_cancelled=False)
        await asyncio.gather(*stop_tasks)
        return PipelineResult(await run.report(), job.stopped_by, activity.checkpoint)


async def _work(job: Job) -> PipelineResult:
    """Do `/pipeline run` or `/pipeline resume`.

    The job's request has the keys `name` and `inputs` to start a pipeline, or `resume` and `repeat`
    to resume a run. `asks` says whether a person may be asked for approvals. Once a run is under
    way, `run` holds its id.
    """
    request = job.request
    try:
        context = await job.owner_context()
    except OwnerNotServed as reason:
        raise GoferError(f"A restart interrupted this run, and {reason}") from None
    if request["asks"]:
        context = replace(context, approver=job.ask_approval)
    must_reopen_run = "resume" in request and "run" not in request
    if not must_reopen_run:
        return await run_pipeline_in(
            job, context, request.get("name", ""), request.get("inputs", {})
        )

    await import_runs_module("hosting")
    from subagents.pipelines.runs import history, hosting

    run_id = await history.find_run(context, request["resume"], unfinished=True)
    opening = hosting.resume_run(context, run_id, repeat=request["repeat"])
    return await _follow(job, context, opening)


PIPELINE = JobKind("pipeline", _work)
