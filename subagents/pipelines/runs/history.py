"""Reading runs, each for those who may see it. This never loads DBOS."""

import base64
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, defer

from subagents.base.errors import UsageError
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.jobs.presence import living_processes
from subagents.pipelines.problems import quoted
from subagents.pipelines.report import RunReport, RunState, RunSummary, TaskReport, TaskState
from subagents.pipelines.runs.records import outcome_of, run_row, tasks_of
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.pipelines import PipelineRunRow, PipelineTaskRow

# The states of a task that keep later tasks from running, each with its words.
_BLOCKING = {
    "error": "failed",
    "interrupted": "was interrupted",
    "skipped": "was skipped",
}


async def recent_runs(context: Context, most: int = 20) -> list[RunSummary]:
    """Return the caller's latest runs that their channel may see, the newest first."""

    def read(session: Session) -> list[RunSummary]:
        living = living_processes(session, context.settings)
        rows = islice(_visible_runs(session, context, _own_runs(context)), most)
        return [
            RunSummary(
                id=row.id, name=row.name, status=_run_state(row, living), started_at=row.created_at
            )
            for row in rows
        ]

    return await context.database.read(read)


async def find_run(context: Context, typed: str | None, *, unfinished: bool = False) -> str:
    """Return the id of the caller's run that `typed` means, or raise UsageError.

    `typed` is a pipeline's name, which means its latest run, or else the start of a run's id. With
    nothing typed, the latest run of all is meant. `unfinished` passes over completed runs, except
    one that is named by its id.
    """
    wanted = (typed or "").strip().strip("`\"'")

    def find(session: Session) -> str:
        query = _own_runs(context)
        if unfinished:
            query = query.where(PipelineRunRow.state != "completed")
        if wanted:
            query = query.filter_by(name=wanted)
        row = next(_visible_runs(session, context, query), None)
        if wanted and not row:
            row = _run_with_id_prefix(session, context, wanted)
        if not row:
            kind = "unfinished run" if unfinished else "run"
            called = f" called {quoted(wanted)}" if wanted else ""
            raise UsageError(f"There is no {kind}{called}. The pipeline list shows recent ones.")
        if not _may_show(context, row):
            raise UsageError(
                "That run read repositories that this channel cannot see. Ask where it was started."
            )
        return row.id

    return await context.database.read(find)


def _run_with_id_prefix(session: Session, context: Context, prefix: str) -> PipelineRunRow | None:
    """Return the caller's run whose id starts with `prefix`. Raise UsageError for several."""
    has_prefix = PipelineRunRow.id.startswith(prefix.lower(), autoescape=True)
    rows = session.scalars(_own_runs(context).where(has_prefix).limit(2)).all()
    if len(rows) > 1:
        raise UsageError(f"More than one run starts with {quoted(prefix)}. Type more of its id.")
    return rows[0] if rows else None


async def run_status(context: Context, typed: str | None = None) -> RunReport:
    """Return the report on the run that `typed` means; see `find_run`."""
    return await report_on(context, await find_run(context, typed))


async def report_on(context: Context, run: str) -> RunReport:
    """Return the report on the run with this id, without asking who may see it."""
    return await context.database.read(lambda session: _run_report(session, context.settings, run))


def _run_report(session: Session, settings: Settings, run: str) -> RunReport:
    row = run_row(session, run)
    living = living_processes(session, settings)
    state = _run_state(row, living)
    usage = Usage()
    tasks: dict[str, TaskReport] = {}
    for task in tasks_of(session, run):
        report = _task_report(task, state, tasks, living)
        usage.add(report.usage)
        tasks[task.name] = report
    return RunReport(
        id=run,
        name=row.name,
        status=state,
        started_at=row.created_at,
        seconds=round(((row.finished_at or now()) - row.created_at).total_seconds(), 3),
        tasks=tuple(tasks.values()),
        usage=usage,
        notices=tuple(dict.fromkeys(text for task in tasks.values() for text in task.notices)),
        files={name: base64.b64decode(data) for name, data in row.files.items()},
    )


def _task_report(
    task: PipelineTaskRow,
    run_state: RunState,
    earlier: dict[str, TaskReport],
    living: Container[str],
) -> TaskReport:
    """Return the report on a task, with a status that allows for its run, blockers and executor.

    `earlier` holds the reports on the tasks before it, and `living` the ids of living processes.
    """
    status = cast(TaskState, task.state)
    outcome = outcome_of(task)
    if status == "pending":
        blocker = next((name for name in task.after if earlier[name].status in _BLOCKING), None)
        reason = f"{blocker} {_BLOCKING[earlier[blocker].status]}." if blocker else None
        outcome = replace(outcome, error=reason)
        if blocker or run_state == "error":
            status = "skipped"
    elif status == "running" and run_state == "stopped":
        status = "stopped"
    elif status == "running" and task.executor not in living:
        # Its process has died. The task starts again by itself only if it could change nothing.
        status = "interrupted" if task.could_write else "pending"
    return TaskReport(
        name=task.name,
        subject=task.subject,
        active_form=task.active_form,
        after=tuple(task.after),
        status=status,
        needs_repeat=task.could_write and status not in ("completed", "running"),
        **vars(outcome),
    )


def _own_runs(context: Context) -> Select[Any]:
    """Return a query for the caller's runs, the newest first.

    In Discord, people have their own runs. The terminal gets everyone's, since whoever has the
    terminal has the database too.
    """
    runs = select(PipelineRunRow).order_by(PipelineRunRow.created_at.desc())
    caller = context.caller
    if caller.channel_id is None and caller.guild_id is None:
        return runs
    return runs.filter_by(guild_id=caller.guild_id, user_id=caller.user_id)


def _visible_runs(
    session: Session, context: Context, runs: Select[Any]
) -> Iterator[PipelineRunRow]:
    """Return the rows of the query `runs` that the caller's channel may see."""
    rows = session.scalars(runs.options(defer(PipelineRunRow.files)))
    return (row for row in rows if _may_show(context, row))


def _may_show(context: Context, row: PipelineRunRow) -> bool:
    """Return whether the caller's channel sees everything that the run saw.

    Otherwise the channel is not even told the run's name.
    """
    if not context.caller.channel_id:
        return True
    scope = context.scope
    plan = row.plan
    names = {repository.name for repository in scope.repositories}
    return names >= set(plan["commits"]) and (scope.whole_workspace or not plan["whole_workspace"])


def _run_state(row: PipelineRunRow, living: dict[str, bool]) -> RunState:
    """Return a run's state, which is `interrupted` if its host has died while it was running."""
    is_orphan = row.state == "running" and row.host not in living
    return "interrupted" if is_orphan else cast(RunState, row.state)
