"""Taking a time that has come, so that it fires once, and writing down how that went."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from sqlalchemy.orm import Session

from subagents.base.text import shorten
from subagents.engine import Engine
from subagents.monitoring.presence import is_alive
from subagents.schedules.records import Schedule
from subagents.store.schedules import ScheduleRow

# A time that the bot was down for still fires this late. Of several, only the last does.
LATEST = timedelta(hours=3)
MOST_FAILURES = 3
# The host of a firing that is to be tried again: no living process.
_NOBODY = "nobody"


@dataclass(frozen=True)
class Firing:
    schedule: Schedule
    due: datetime
    host: str
    # It was taken before, and has no result: its process died, or its post was refused.
    is_unfinished: bool


def time_due(schedule: Schedule, now: datetime) -> datetime | None:
    times = schedule.timetable.after(max(schedule.fired_to, now - LATEST))
    return max(takewhile(lambda time: time <= now, times), default=None)


def time_missed(schedule: Schedule, now: datetime) -> datetime | None:
    """Return its latest time if that never fired, and it is too late for it now."""
    if schedule.job.kind == "standup" or time_due(schedule, now):
        return None  # The next stand-up covers the gap.
    last = schedule.timetable.before(now)
    return last if last > schedule.fired_to else None


async def give_up_missed(engine: Engine, id: str, now: datetime) -> datetime | None:
    """Return the missed time to one caller only, who is to tell the channel."""

    def take(session: Session) -> datetime | None:
        row = session.get(ScheduleRow, id)
        if row is None or row.paused_at or row.host:
            return None
        missed = time_missed(Schedule.of(row), now)
        row.fired_to = missed or row.fired_to
        return missed

    return await engine.database.write(take)


async def claim(engine: Engine, id: str, host: str, now: datetime) -> Firing | None:
    """None if nothing is due, or if another process is at the last firing. This one must not be.

    So one that is still marked as this `host`'s lost its result, as when the database was down.
    """

    def take(session: Session) -> Firing | None:
        row = session.get(ScheduleRow, id)
        if row is None or row.paused_at:
            return None
        if row.host not in (None, host) and is_alive(session, engine.settings, row.host):
            return None
        schedule = Schedule.of(row)
        due = time_due(schedule, now)
        # What may have written is reported as cut off before its next time is taken.
        if row.host and not (due and schedule.job.only_reads):
            is_stale = schedule.job.only_reads and now - row.fired_to > LATEST
            row.host = None if is_stale else host
            return None if is_stale else Firing(schedule, row.fired_to, host, is_unfinished=True)
        if due is None:
            return None
        row.fired_to = due
        row.host = host
        return Firing(schedule, due, host, is_unfinished=False)

    return await engine.database.write(take)


async def conclude(engine: Engine, firing: Firing, error: str | None) -> Schedule | None:
    """Before the result is posted, so that no crash posts it twice.

    None if it is no longer to be posted: the schedule is gone, or another process has the firing.
    """

    def change(row: ScheduleRow) -> bool:
        if row.host != firing.host:
            return False
        row.host = None
        if error:
            _fail(engine, row, firing, error)
        else:
            row.failures = 0
            row.error = None
            row.covered_to = firing.due
        return True

    return await _change(engine, firing, change)


async def not_delivered(engine: Engine, firing: Firing, error: str) -> Schedule | None:
    """Take back a success. A stand-up is tried again, and its tries count as one failure."""
    before = firing.schedule

    def change(row: ScheduleRow) -> bool:
        is_counted = before.host == _NOBODY and firing.is_unfinished
        row.failures = before.failures - is_counted
        row.covered_to = before.covered_to
        _fail(engine, row, firing, error)
        if before.job.kind == "standup":
            row.host = _NOBODY
        return True

    return await _change(engine, firing, change)


def _fail(engine: Engine, row: ScheduleRow, firing: Firing, error: str) -> None:
    row.failures = row.failures + 1
    row.error = shorten(engine.redact(error), 500)
    if row.failures >= MOST_FAILURES:
        row.paused_at = firing.due


async def _change(
    engine: Engine, firing: Firing, change: Callable[[ScheduleRow], bool]
) -> Schedule | None:
    def apply(session: Session) -> Schedule | None:
        row = session.get(ScheduleRow, firing.schedule.id)
        return Schedule.of(row) if row and change(row) else None

    return await engine.database.write(apply)
