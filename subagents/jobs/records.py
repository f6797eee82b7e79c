"""The stored state of jobs. A function that takes a session is part of one transaction."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Self, cast

from pydantic import TypeAdapter
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from subagents.core.caller import Caller
from subagents.core.scope import Scope
from subagents.core.sight import sight_of
from subagents.jobs.front_end import MessageAddress, Place, Post
from subagents.jobs.presence import living_processes
from subagents.settings import Settings
from subagents.store.base import now
from subagents.store.jobs import JobRow

JobState = Literal["working", "delivering", "done"]

_DONE_JOBS_KEPT_FOR = timedelta(days=1)


@dataclass(frozen=True)
class ChannelSight:
    """The repositories that a channel could see when a result was made for it."""

    channel_id: str | None
    parent_channel_id: str | None
    # As `core.sight` stores them.
    sight: list[str]

    @classmethod
    def of(cls, caller: Caller, scope: Scope) -> Self:
        return cls(caller.channel_id, caller.parent_channel_id, sight_of(scope))


@dataclass(kw_only=True)
class JobReport:
    """Where a job reports, the messages that it has there, and how far its delivery has got."""

    place: Place
    # The message that shows the progress. The result replaces it.
    status: MessageAddress | None = None
    # The requests for approval that still have their buttons.
    open_requests: list[MessageAddress] = field(default_factory=list)
    # Whether a message that the channel refuses is tried there again, and sent to nobody else.
    waits_for_channel: bool = False
    # A result that has waited is posted only if its channel still sees all this.
    made_for: ChannelSight | None = None
    # How many messages of the result have been dealt with, and those that the channel took.
    next_post: int = 0
    posted: list[MessageAddress] = field(default_factory=list)
    # The channel refused a message; nobody got one; the channel is gone.
    was_refused: bool = False
    was_lost: bool = False
    is_channel_deleted: bool = False
    # When the latest try at the delivery began.
    tried_at: datetime | None = None
    # When the job was first put off.
    delayed_since: datetime | None = None


_REPORT = TypeAdapter(JobReport)


@dataclass(kw_only=True)
class JobRecord:
    """A job as it is stored. `JobRow` describes the fields."""

    id: str
    kind: str
    # The owner, whose permissions the job has. Without one it has only its channel's.
    user_id: str | None
    request: dict[str, Any]
    report: JobReport
    state: JobState = "working"
    crashes: int = 0
    posts: list[Post] = field(default_factory=list)

    def columns(self) -> dict[str, Any]:
        """Return a copy of the values that change while the job runs."""
        return {
            "state": self.state,
            "request": dict(self.request),
            "report": _REPORT.dump_python(self.report, mode="json"),
        }


def add_job(session: Session, job: JobRecord, process: str | None = None) -> bool:
    """Store a new job, and return False if its id is taken. Without `process`, any may run it."""
    if session.get(JobRow, job.id):
        return False
    row = JobRow(
        id=job.id,
        kind=job.kind,
        guild_id=job.report.place.guild_id,
        user_id=job.user_id,
        process=process,
        posts=job.posts,
        **job.columns(),
    )
    session.add(row)
    return True


def update_job(session: Session, job_id: str, holder: str, values: dict[str, Any]) -> bool:
    """Change a job's row, and return False if `holder` has lost the job to another process."""
    row = session.get(JobRow, job_id)
    if row is None:
        # Its owner asked to be forgotten. The job goes on, and nothing of it is stored.
        return True
    if row.process != holder:
        return False
    for column, value in values.items():
        setattr(row, column, value)
    return True


def unfinished_jobs(session: Session, **equal_to: str | None) -> list[JobRow]:
    """Return the jobs that are not done, oldest first. `equal_to` filters them by column."""
    query = select(JobRow).where(JobRow.state.in_(("working", "delivering")))
    return list(session.scalars(query.filter_by(**equal_to).order_by(JobRow.created_at)))


def abandoned_jobs(session: Session, settings: Settings, at: datetime) -> list[JobRow]:
    """Return the jobs that no living process holds, and whose time for another try has come."""
    # The jobs are read before the living, or a process that starts in between would seem dead.
    rows = unfinished_jobs(session)
    living = living_processes(session, settings) if rows else {}
    due = [row for row in rows if row.retry_at is None or row.retry_at <= at]
    return [row for row in due if row.process not in living]


def claim_job(session: Session, settings: Settings, job_id: str, process: str) -> JobRecord | None:
    """Give an abandoned job to `process`, and return None if another process was quicker."""
    row = session.get(JobRow, job_id)
    if row is None or row.state == "done" or row.process in living_processes(session, settings):
        return None
    if row.process is not None:  # The last holder died without giving the job back.
        row.crashes += 1
    row.process = process
    row.retry_at = None
    return JobRecord(
        id=row.id,
        kind=row.kind,
        user_id=row.user_id,
        request=dict(row.request),
        report=report_of(row),
        state=cast(JobState, row.state),
        crashes=row.crashes,
        posts=row.posts,
    )


def report_of(row: JobRow) -> JobReport:
    return _REPORT.validate_python(row.report)


def delete_done_jobs(session: Session) -> None:
    is_old = JobRow.created_at < now() - _DONE_JOBS_KEPT_FOR
    session.execute(delete(JobRow).where(JobRow.state == "done", is_old))
