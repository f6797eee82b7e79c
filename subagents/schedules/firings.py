"""Turning a time that has come into a job, and writing down how that job went.

Schedules are read from their table once a minute. DBOS's scheduler would tick twice in a repeated
hour, and by default not at all for a time that passed while every process was down.
"""

import asyncio
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy.orm import Session

from subagents.base.text import shorten
from subagents.conversations.turn_job import add_result_to_conversation
from subagents.engine import Engine
from subagents.jobs.front_end import Place
from subagents.jobs.records import JobRecord, JobReport, add_job, unfinished_jobs
from subagents.jobs.runner import job_runner
from subagents.schedules.records import Schedule, all_schedules, delete_schedules_in
from subagents.store.schedules import ScheduleRow

# The name of the kind of job that runs a schedule, or posts a notice about it.
KIND = "schedule"
# A due time that passed while the bot was down still fires up to this late. If several have passed,
# only the last fires.
LATEST = timedelta(hours=3)
# A schedule is paused after this many failures in a row.
MOST_FAILURES = 3
_LONGEST_STORED_ERROR = 500

_REFUSED = (
    "Discord did not take the result in its channel. "
    "I need View Channel, Send Messages, Embed Links and Attach Files there."
)


def time_due(schedule: Schedule, now: datetime) -> datetime | None:
    """Return the latest time of a schedule that has not fired and may still fire, or None."""
    times = schedule.timetable.after(max(schedule.fired_to, now - LATEST))
    return max(takewhile(lambda time: time <= now, times), default=None)


def time_missed(schedule: Schedule, now: datetime) -> datetime | None:
    """Return a schedule's latest time if it never fired and is now too old to fire, else None."""
    if schedule.work.kind == "standup":
        return None  # The next stand-up covers the gap.
    if time_due(schedule, now):
        return None
    last = schedule.timetable.before(now)
    return last if last > schedule.fired_to else None


async def fire_due_schedules(engine: Engine) -> None:
    """Start a job for each schedule whose time has come, without waiting for their ends."""
    runner = job_runner(engine)
    now = runner.front_end.now()
    active = await all_schedules(engine.database, ScheduleRow.paused_at.is_(None))

    def find_due() -> list[Schedule]:
        return [each for each in active if time_due(each, now) or time_missed(each, now)]

    due = await asyncio.to_thread(find_due) if active else []
    for schedule in due:
        if not await runner.front_end.serves(schedule.guild_id):
            continue
        job_id = await engine.database.write(partial(take_time, id=schedule.id, now=now))
        if job_id:
            await runner.resume(job_id)


def take_time(session: Session, id: str, now: datetime) -> str | None:
    """Use up a schedule's latest time, store the job for it, and return that job's id.

    Return None if no time is left, or if the job of an earlier time is still at work.
    """
    row = session.get(ScheduleRow, id)
    if row is None or row.paused_at:
        return None
    working = unfinished_jobs(session, kind=KIND, guild_id=row.guild_id, state="working")
    if any(job.id.startswith(f"{KIND}:{id}:") for job in working):
        return None
    schedule = Schedule.from_row(row)
    due = time_due(schedule, now)
    time = due or time_missed(schedule, now)
    if time is None:
        return None
    row.fired_to = time
    job = _job_for(schedule, time, "run" if due else "missed")
    add_job(session, job)
    return job.id


def request_for(schedule: Schedule, time: datetime, action: str) -> dict[str, Any]:
    """Return the request of the job for one `time` of a schedule.

    `action` is `run` for a due time, `try` for a run by hand, or `missed` or `paused` for a notice.
    """
    return {
        "schedule": schedule.id,
        "time": time.isoformat(),
        "action": action,
        "parent_channel_id": schedule.parent_channel_id,
    }


def _job_for(schedule: Schedule, time: datetime, action: str) -> JobRecord:
    """Return the job for one time of a schedule. Every process gives it the same id."""
    place = Place(
        guild_id=schedule.guild_id, channel_id=schedule.channel_id, user_id=schedule.user_id
    )
    return JobRecord(
        id=f"{KIND}:{schedule.id}:{time.timestamp():.0f}:{action}",
        kind=KIND,
        user_id=schedule.user_id,
        request=request_for(schedule, time, action),
        report=JobReport(place=place),
    )


def record_outcome(session: Session, job: JobRecord) -> JobRecord | None:
    """Count a scheduled run as a success or a failure.

    If this failure pauses the schedule, return the job that announces the pause, and else None.
    """
    # With no `user_id`, the result does not become the creator's recent conversation. Only a reply
    # to the result continues it.
    add_result_to_conversation(session, job, user_id=None)
    row = session.get(ScheduleRow, job.request["schedule"])
    if row is None:
        return None
    if job.report.is_channel_deleted:
        delete_schedules_in(session, row.channel_id)
        return None
    if job.request["action"] != "run" or job.request.get("is_skipped"):
        return None

    time = datetime.fromisoformat(job.request["time"])
    error = job.request.get("error")
    if error is None and job.report.was_refused:
        error = _REFUSED
    if error is None:
        row.failures = 0
        row.error = None
        row.covered_to = max(row.covered_to, time)
        return None
    row.failures += 1
    row.error = shorten(error, _LONGEST_STORED_ERROR)
    if row.failures < MOST_FAILURES or row.paused_at:
        return None
    row.paused_at = time
    return _job_for(Schedule.from_row(row), time, "paused")
