"""Every change to a run's rows. Each function is one transaction, and writers take turns."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from subagents.base.errors import GoferError
from subagents.base.serial import to_json
from subagents.jobs.presence import living_processes
from subagents.pipelines.graph import in_order
from subagents.pipelines.report import TaskOutcome
from subagents.pipelines.runs.plan import PLAN, RunPlan
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.database import Database
from subagents.store.pipelines import PipelineRunRow, PipelineTaskRow

MOST_ATTEMPTS = 5
# What `claim` answers besides the state of a task that is not to be run.
CLAIMED = "claimed"
BUSY = "busy"

_OUTCOME = TypeAdapter(TaskOutcome)


def outcome_of(task: PipelineTaskRow) -> TaskOutcome:
    return _OUTCOME.validate_python(task.outcome)


def tasks_of(session: Session, run: str) -> list[PipelineTaskRow]:
    """Return a run's tasks, each after those that it depends on."""
    query = select(PipelineTaskRow).filter_by(run_id=run).order_by(PipelineTaskRow.position)
    return list(session.scalars(query))


def run_row(session: Session, run: str) -> PipelineRunRow:
    """Return a run's row, or raise GoferError if the run has been deleted."""
    row = session.get(PipelineRunRow, run)
    if row:
        return row
    raise GoferError(f"The run {run} has been deleted. Start the pipeline again.")


def create(session: Session, id: str, plan: RunPlan, fingerprint: str, host: str) -> None:
    """Store a new run with its tasks."""
    run = PipelineRunRow(
        id=id,
        name=plan.pipeline.name,
        state="running",
        plan=plan.to_json(),
        fingerprint=fingerprint,
        host=host,
        guild_id=plan.caller.guild_id,
        user_id=plan.caller.user_id,
    )
    session.add(run)
    session.flush()
    session.add_all(
        PipelineTaskRow(
            run_id=run.id,
            name=task.name,
            position=position,
            subject=task.subject,
            active_form=task.active_form,
            after=list(task.after),
        )
        for position, task in enumerate(in_order(plan.pipeline))
    )


def adopt(session: Session, settings: Settings, run: str, host: str) -> int | None:
    """Make `host` the host of a run, and return the round that it is to see through.

    Return None if the run has ended, or if another host is alive.
    """
    row = run_row(session, run)
    has_other_host = row.host != host and row.host in living_processes(session, settings)
    if row.state != "running" or has_other_host:
        return None
    row.host = host
    row.changes += 1
    return row.round


def reopen(session: Session, settings: Settings, run: str, host: str, *, repeat: bool) -> None:
    """Let a run's unfinished tasks be run again.

    A task that may already have changed files is run again only with `repeat`. If the run has not
    ended, no task's state changes here: `claim` takes over those whose executor has died.
    """
    row = run_row(session, run)
    living = living_processes(session, settings)
    has_ended = row.state in ("error", "stopped")
    if has_ended:
        row.state = "running"
        row.round += 1
        row.host = host
        row.finished_at = None
    row.changes += 1
    for task in tasks_of(session, run):
        is_under_way = task.state == "running" and task.executor in living
        if task.state == "completed" or is_under_way:
            continue
        if repeat and (has_ended or task.state == "running"):
            task.could_write = False  # Forget that the task may have changed files.
        if has_ended and not task.could_write:
            task.state = "pending"
            task.attempts = 0


def claim(
    session: Session, settings: Settings, run: str, round: int, name: str, executor: str
) -> str:
    """Try to give the task `name` to `executor`, and return CLAIMED if that worked.

    Return BUSY if the executor has to try again later. For a task that is not to be run, return its
    state. A task that was cut off is ended here if it may have written, or has used its attempts.
    """
    row = session.get(PipelineRunRow, run)
    task = session.get(PipelineTaskRow, (run, name))
    if not row or not task or (row.state, row.round) != ("running", round):
        return "stopped"
    if task.state not in ("pending", "running"):
        return task.state
    living = living_processes(session, settings)
    is_counted_as_dead = executor not in living
    is_held_by_living_executor = task.executor in living
    if is_counted_as_dead or is_held_by_living_executor:
        return BUSY
    row.changes += 1
    if task.could_write or task.attempts == MOST_ATTEMPTS:
        if task.could_write:
            task.state = "interrupted"
            reason = "while it could change files"
        else:
            task.state = "error"
            reason = f"{MOST_ATTEMPTS} times"
        error = f"It was cut off {reason}, so it was not started again."
        task.outcome = to_json(replace(outcome_of(task), error=error))
        return task.state
    task.state = "running"
    task.executor = executor
    task.attempts += 1
    return CLAIMED


def note_write(session: Session, run: str, name: str, executor: str) -> None:
    """Store that a task can change things from now on. Raise if `executor` has lost the task."""
    task = session.get(PipelineTaskRow, (run, name))
    if not task or task.executor != executor:
        raise GoferError("Another process has taken this task over.")
    task.could_write = True


def finish(
    session: Session,
    run: str,
    name: str,
    executor: str,
    *,
    state: str,
    outcome: TaskOutcome,
    wrote: bool,
) -> None:
    """Store how an attempt at the task `name` ended, unless `executor` has lost the task.

    An attempt that was cut short keeps the state `running`, with no executor. `wrote` says whether
    it may have changed files. Its usage is added to that of the earlier attempts.
    """
    task = session.get(PipelineTaskRow, (run, name))
    if task and task.executor == executor:
        spent = outcome_of(task).usage
        spent.add(outcome.usage)
        task.state = state
        task.executor = None
        task.could_write = wrote
        task.outcome = to_json(replace(outcome, usage=spent))
        run_row(session, run).changes += 1


def end(session: Session, run: str, round: int, otherwise: str = "error") -> None:
    """End a run, if it is still in this round: as completed if every task is, or as `otherwise`."""
    row = session.get(PipelineRunRow, run)
    if row and (row.state, row.round) == ("running", round):
        all_completed = all(task.state == "completed" for task in tasks_of(session, run))
        row.state = "completed" if all_completed else otherwise
        row.finished_at = now()
        row.changes += 1


def stop(session: Session, run: str) -> int:
    """End a run as stopped, and return the round that it was in."""
    round = run_row(session, run).round
    end(session, run, round, "stopped")
    return round


def attach(session: Session, run: str, patches: Mapping[str, bytes]) -> None:
    """Store patches with a run, by file name. An empty patch says that the changes were undone."""
    row = run_row(session, run)
    files = row.files | {name: base64.b64encode(data).decode() for name, data in patches.items()}
    row.files = {name: data for name, data in files.items() if data}


def keep_pushed_branches(session: Session, run: str, topics: dict[str, dict[str, Any]]) -> None:
    """Store the branches that the run has pushed, by repository, so that it can add to them."""
    row = run_row(session, run)
    row.branches = row.branches | topics


def orphaned_runs(session: Session, settings: Settings) -> list[str]:
    """Return the ids of the unfinished runs whose host has died."""
    # Read the runs first, or a host that starts between the two queries would count as dead.
    running = session.scalars(select(PipelineRunRow).filter_by(state="running")).all()
    living = living_processes(session, settings)
    return [row.id for row in running if row.host not in living]


async def stored_plan(database: Database, run: str) -> RunPlan:
    """Return a run's plan, or raise GoferError if this Gofer does not understand all of it."""

    def read(session: Session) -> RunPlan:
        try:
            # Unknown keys are refused, since one from a newer Gofer could be a restriction.
            return PLAN.validate_python(run_row(session, run).plan, extra="forbid")
        except ValidationError:
            raise GoferError("A newer Gofer started this run. Upgrade this one.") from None

    return await database.read(read)
