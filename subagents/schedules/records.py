"""Adding, finding, resuming and removing schedules."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, or_, select
from sqlalchemy.orm import Session

from subagents.base.errors import Denied, LimitError, UsageError
from subagents.base.text import shorten
from subagents.core.caller import Caller
from subagents.engine import Context
from subagents.inputs.memos import keep_memo
from subagents.schedules.jobs import ScheduledJob
from subagents.schedules.timetable import Timetable
from subagents.store.database import Database
from subagents.store.schedules import ScheduleRow

MOST_IN_A_CHANNEL = 10
MOST_OF_A_PERSON = 25


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """See `ScheduleRow`."""

    id: str
    guild_id: str
    channel_id: str
    parent_channel_id: str | None
    user_id: str | None
    job: ScheduledJob
    timetable: Timetable
    fired_to: datetime
    covered_to: datetime
    failures: int
    error: str | None
    paused_at: datetime | None

    @classmethod
    def from_row(cls, row: ScheduleRow) -> "Schedule":
        return cls(
            id=row.id,
            guild_id=row.guild_id or "",
            channel_id=row.channel_id,
            parent_channel_id=row.parent_channel_id,
            user_id=row.user_id,
            job=ScheduledJob(**row.job),
            timetable=Timetable(row.cron, row.timezone, row.words),
            fired_to=row.fired_to,
            covered_to=row.covered_to,
            failures=row.failures,
            error=row.error,
            paused_at=row.paused_at,
        )

    def belongs_to(self, caller: Caller) -> bool:
        """A stand-up is the whole channel's."""
        return self.job.kind == "standup" or self.user_id == caller.user_id

    def period_start(self, due: datetime) -> datetime:
        """The first stand-up covers a whole period too."""
        return min(self.covered_to, self.timetable.before(due))


async def add_schedule(
    context: Context, job: ScheduledJob, timetable: Timetable, now: datetime
) -> Schedule:
    """The same job at the same times again is not a second schedule."""
    caller = context.caller

    def add(session: Session) -> Schedule:
        twin = _twin_or_room(session, caller, job, timetable)
        if twin:
            return _taken_up(twin, caller, now)
        row = ScheduleRow(
            id=os.urandom(4).hex(),
            guild_id=caller.guild_id,
            user_id=caller.user_id,
            channel_id=caller.channel_id,
            parent_channel_id=caller.parent_channel_id,
            job=asdict(job),
            **asdict(timetable),
            fired_to=now,
            covered_to=now,
            failures=0,
        )
        session.add(row)
        return Schedule.from_row(row)

    return await context.database.write(add)


async def keep_drafts(
    context: Context, job: ScheduledJob, timetables: Sequence[Timetable]
) -> dict[str, Timetable]:
    """Keep the job with each timetable until one is confirmed, and return them by memo."""
    return {
        await keep_memo(context, {"job": asdict(job), "timetable": asdict(timetable)}): timetable
        for timetable in timetables
    }


async def check_room(context: Context, job: ScheduledJob, timetable: Timetable) -> None:
    await context.database.read(lambda s: _twin_or_room(s, context.caller, job, timetable))


def _twin_or_room(
    session: Session, caller: Caller, job: ScheduledJob, timetable: Timetable
) -> ScheduleRow | None:
    rows = session.scalars(select(ScheduleRow).filter_by(guild_id=caller.guild_id)).all()
    here = [row for row in rows if row.channel_id == caller.channel_id]
    for row in here:
        other = Schedule.from_row(row)
        if other.belongs_to(caller) and (other.job, other.timetable) == (job, timetable):
            return row
    fix = "which is the most. /schedule remove makes room."
    if len(here) >= MOST_IN_A_CHANNEL:
        raise LimitError(f"This channel has {MOST_IN_A_CHANNEL} schedules, {fix}")
    if sum(row.user_id == caller.user_id for row in rows) >= MOST_OF_A_PERSON:
        raise LimitError(f"You have {MOST_OF_A_PERSON} schedules in this server, {fix}")
    return None


async def all_schedules(database: Database, *conditions: ColumnElement[bool]) -> list[Schedule]:
    if not database.exists:
        return []
    query = select(ScheduleRow).where(*conditions).order_by(ScheduleRow.created_at)
    return await database.read(lambda session: list(map(Schedule.from_row, session.scalars(query))))


async def schedule_with_id(database: Database, id: str) -> Schedule | None:
    found = await all_schedules(database, ScheduleRow.id == id)
    return found[0] if found else None


async def schedules_here(context: Context) -> list[Schedule]:
    here = ScheduleRow.channel_id == context.caller.channel_id
    return await all_schedules(context.database, here)


async def own_schedules(context: Context) -> list[Schedule]:
    """The caller's, in any channel of this server."""
    caller = context.caller
    own = (ScheduleRow.guild_id == caller.guild_id, ScheduleRow.user_id == caller.user_id)
    return await all_schedules(context.database, *own)


async def find_schedule(context: Context, typed: str, *, or_own: bool = False) -> Schedule:
    """One of this channel's: what another channel runs is not for those who read here."""
    # A suggestion that was copied arrives as it was shown.
    id = typed.partition("·")[0].strip(" `\"'").lower()
    for schedule in await schedules_here(context) + (await own_schedules(context)) * or_own:
        if schedule.id == id:
            return schedule
    raise UsageError(
        f"This channel has no schedule “{shorten(id, 40)}”. /schedule list shows those that it has."
    )


async def remove_schedule(context: Context, schedule: Schedule, *, is_moderator: bool) -> None:
    if not (is_moderator or schedule.belongs_to(context.caller)):
        raise Denied("Only its creator, or someone with Manage Messages, can remove a schedule.")
    await _delete(context.database, ScheduleRow.id == schedule.id)


async def resume_schedule(context: Context, schedule: Schedule, now: datetime) -> Schedule:
    """It then runs as the caller, so nobody sets another's permissions to work."""
    if not schedule.belongs_to(context.caller):
        raise Denied(
            "Only its creator can resume a schedule, since it runs with their permissions. "
            "/schedule add makes one of your own."
        )

    def resume(session: Session) -> Schedule:
        row = session.get(ScheduleRow, schedule.id)
        if row is None or row.paused_at is None:
            raise UsageError("That schedule is not paused. /schedule list shows when it runs next.")
        return _taken_up(row, context.caller, now)

    return await context.database.write(resume)


def _taken_up(row: ScheduleRow, caller: Caller, now: datetime) -> Schedule:
    if row.paused_at:
        row.fired_to = max(row.fired_to, now)
    row.user_id = caller.user_id
    row.failures = 0
    row.error = None
    row.paused_at = None
    return Schedule.from_row(row)


async def end_standups(context: Context) -> int:
    """Gives how many the channel had."""
    ids = [one.id for one in await schedules_here(context) if one.job.kind == "standup"]
    await _delete(context.database, ScheduleRow.id.in_(ids))
    return len(ids)


async def forget_channel(database: Database, channel_id: str) -> None:
    """Delete the schedules of a channel that is gone, and those of its threads."""
    await _delete(database, _is_in(channel_id))


def delete_schedules_in(session: Session, channel_id: str) -> None:
    """Do what `forget_channel` does, as part of a larger transaction."""
    session.execute(delete(ScheduleRow).where(_is_in(channel_id)))


def _is_in(channel_id: str) -> ColumnElement[bool]:
    return or_(ScheduleRow.channel_id == channel_id, ScheduleRow.parent_channel_id == channel_id)


async def expire_paused(database: Database, retention_days: float, now: datetime) -> None:
    await _delete(database, ScheduleRow.paused_at < now - timedelta(min(retention_days, 36500)))


async def _delete(database: Database, condition: ColumnElement[bool]) -> None:
    if await all_schedules(database, condition):
        await database.write(lambda session: session.execute(delete(ScheduleRow).where(condition)))
