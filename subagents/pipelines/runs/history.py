"""Reading runs, each for those who may see it. This never loads DBOS."""

import base64
from collections.abc import Iterator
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
from subagents.store.pipelines import PipelineRunRow

_BLOCKING = {
    "error": "failed",
    "interrupted": "was interrupted",
    "skipped": "was skipped",
}


async def recent_runs(context: Context, most: int = 20) -> list[RunSummary]:
    def read(session: Session) -> list[RunSummary]:
        living = living_processes(session, context.settings)
        return [
            RunSummary(id=it.id, name=it.name, status=_state(it, living), started_at=it.created_at)
            for it in islice(_in_sight(session, context, _own(context)), most)
        ]

    return await context.database.read(read)


async def find_run(context: Context, typed: str | None, *, unfinished: bool = False) -> str:
    """The run whose id starts with `typed`, else the latest of that name, or the latest of all."""
    wanted = (typed or "").strip().strip("`\"'")

    def find(session: Session) -> str:
        runs = _own(context)
        latest = runs.where(PipelineRunRow.state != "completed") if unfinished else runs
        is_meant = PipelineRunRow.id.startswith(wanted.lower(), autoescape=True)
        named = latest.filter_by(name=wanted) if wanted else latest
        found = next(_in_sight(session, context, named), None)
        if wanted and not found:
            found, *others = session.scalars(runs.where(is_meant).limit(2)).all() or [None]
            if others:
                raise UsageError(f"More than one run starts with {quoted(wanted)}. Type more.")
        if not found:
            kind = "unfinished run" if unfinished else "run"
            called = f" called {quoted(wanted)}" if wanted else ""
            raise UsageError(f"There is no {kind}{called}. The pipeline list shows recent ones.")
        if not _may_show(context, found):
            raise UsageError("That run read repositories that this channel cannot see.")
        return str(found.id)

    return await context.database.read(find)


async def run_status(context: Context, typed: str | None = None) -> RunReport:
    return await report_on(context, await find_run(context, typed))


async def report_on(context: Context, run: str) -> RunReport:
    return await context.database.read(lambda session: _report(session, context.settings, run))


def _report(session: Session, settings: Settings, run: str) -> RunReport:
    row = run_row(session, run)
    living = living_processes(session, settings)
    state = _state(row, living)
    usage = Usage()
    tasks: dict[str, TaskReport] = {}
    for task in tasks_of(session, run):
        status = cast(TaskState, task.state)
        fields = vars(outcome_of(task))
        if status == "pending":
            blocker = next((it for it in task.after if tasks[it].status in _BLOCKING), None)
            fields["error"] = blocker and f"{blocker} {_BLOCKING[tasks[blocker].status]}."
            status = "skipped" if blocker or state == "error" else status
        elif status == "running" and (state == "stopped" or task.executor not in living):
            status = "stopped" if state == "stopped" else "pending"
            status = "interrupted" if status == "pending" and task.could_write else status
        usage.add(fields["usage"])
        tasks[task.name] = TaskReport(
            name=task.name,
            subject=task.subject,
            active_form=task.active_form,
            after=tuple(task.after),
            status=status,
            needs_repeat=task.could_write and status not in ("completed", "running"),
            **fields,
        )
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


def _own(context: Context) -> Select[Any]:
    """In Discord people have their own runs. Whoever has the terminal has the database."""
    runs = select(PipelineRunRow).order_by(PipelineRunRow.created_at.desc())
    caller = context.caller
    if caller.channel_id is None and caller.guild_id is None:
        return runs
    return runs.filter_by(guild_id=caller.guild_id, user_id=caller.user_id)


def _in_sight(session: Session, context: Context, runs: Select[Any]) -> Iterator[PipelineRunRow]:
    rows = session.scalars(runs.options(defer(PipelineRunRow.files)))
    return (row for row in rows if _may_show(context, row))


def _may_show(context: Context, row: PipelineRunRow) -> bool:
    """A channel must see everything that the run saw, even to be told its name."""
    if not context.caller.channel_id:
        return True
    scope = context.scope
    plan = row.plan
    names = {repository.name for repository in scope.repositories}
    return names >= set(plan["commits"]) and (scope.whole_workspace or not plan["whole_workspace"])


def _state(row: PipelineRunRow, living: dict[str, bool]) -> RunState:
    is_orphan = row.state == "running" and row.host not in living
    return "interrupted" if is_orphan else cast(RunState, row.state)
