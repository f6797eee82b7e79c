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
from subagents.schedules.timetable import Timetable
from subagents.schedules.work import ScheduledWork
from subagents.store.database import Database
from subagents.store.schedules import ScheduleRow

MOST_IN_A_CHANNEL = 10
MOST_OF_A_PERSON = 25
_DAYS_IN_A_CENTURY = 36500


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A stored schedule. `ScheduleRow` explains its fields."""

    id: str
    guild_id: str
    channel_id: str
    parent_channel_id: str | None
    user_id: str | None
    work: ScheduledWork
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
            work=ScheduledWork(**row.job),
            timetable=Timetable(row.cron, row.timezone, row.words),
            fired_to=row.fired_to,
            covered_to=row.covered_to,
            failures=row.failures,
            error=row.error,
            paused_at=row.paused_at,
        )

    def belongs_to(self, caller: Caller) -> bool:
        """Return whether the caller made this schedule. A stand-up belongs to everyone."""
        return self.work.kind == "standup" or self.user_id == caller.user_id

    def period_start(self, due: datetime) -> datetime:
        """Return the start of the time that the stand-up which is `due` reports on.

        That is where the last stand-up ended, but at least a whole period ago, also for the first.
        """
        return min(self.covered_to, self.timetable.before(due))


async def add_schedule(
    context: Context, work: ScheduledWork, timetable: Timetable, now: datetime
) -> Schedule:
    """Store a schedule in the caller's channel.

    If the channel has the same work at the same times already, that schedule is resumed instead.
    """
    caller = context.caller

    def add(session: Session) -> Schedule:
        twin = _find_twin_or_check_room(session, caller, work, timetable)
        if twin:
            return _restart_as(twin, caller, now)
        row = ScheduleRow(
            id=os.urandom(4).hex(),
            guild_id=caller.guild_id,
            user_id=caller.user_id,
            channel_id=caller.channel_id,
            parent_channel_id=caller.parent_channel_id,
            job=asdict(work),
            **asdict(timetable),
            fired_to=now,
            covered_to=now,
            failures=0,
        )
        session.add(row)
        return Schedule.from_row(row)

    return await context.database.write(add)


async def keep_drafts(
    context: Context, work: ScheduledWork, timetables: Sequence[Timetable]
) -> dict[str, Timetable]:
    """Keep the work with each timetable until one is confirmed. Return them by memo id."""
    return {
        await keep_memo(context, {"job": asdict(work), "timetable": asdict(timetable)}): timetable
        for timetable in timetables
    }


async def check_room(context: Context, work: ScheduledWork, timetable: Timetable) -> None:
    """Raise LimitError if this would be one schedule too many for the channel or the caller."""
    caller = context.caller
    await context.database.read(
        lambda session: _find_twin_or_check_room(session, caller, work, timetable)
    )


def _find_twin_or_check_room(
    session: Session, caller: Caller, work: ScheduledWork, timetable: Timetable
) -> ScheduleRow | None:
    """Return the caller's equal schedule in this channel, if there is one.

    Otherwise return None, or raise LimitError if there is no room for a new schedule.
    """
    rows = session.scalars(select(ScheduleRow).filter_by(guild_id=caller.guild_id)).all()
    channel_rows = [row for row in rows if row.channel_id == caller.channel_id]
    for row in channel_rows:
        other = Schedule.from_row(row)
        if other.belongs_to(caller) and (other.work, other.timetable) == (work, timetable):
            return row
    fix = "which is the most. /schedule remove makes room."
    if len(channel_rows) >= MOST_IN_A_CHANNEL:
        raise LimitError(f"This channel has {MOST_IN_A_CHANNEL} schedules, {fix}")
    if sum(row.user_id == caller.user_id for row in rows) >= MOST_OF_A_PERSON:
        raise LimitError(f"You have {MOST_OF_A_PERSON} schedules in this server, {fix}")
    return None


async def all_schedules(database: Database, *conditions: ColumnElement[bool]) -> list[Schedule]:
    """Return the schedules that meet the SQL `conditions`, oldest first."""
    if not database.exists:
        return []
    query = select(ScheduleRow).where(*conditions).order_by(ScheduleRow.created_at)
    return await database.read(lambda session: list(map(Schedule.from_row, session.scalars(query))))


async def schedule_with_id(database: Database, id: str) -> Schedule | None:
    schedules = await all_schedules(database, ScheduleRow.id == id)
    return schedules[0] if schedules else None


async def schedules_here(context: Context) -> list[Schedule]:
    here = ScheduleRow.channel_id == context.caller.channel_id
    return await all_schedules(context.database, here)


async def own_schedules(context: Context) -> list[Schedule]:
    """Return the caller's schedules, in any channel of this server."""
    caller = context.caller
    conditions = (ScheduleRow.guild_id == caller.guild_id, ScheduleRow.user_id == caller.user_id)
    return await all_schedules(context.database, *conditions)


async def find_schedule(context: Context, typed: str, *, or_own: bool = False) -> Schedule:
    """Return the schedule of this channel that has the `typed` id, or raise UsageError.

    Other channels' schedules are not found, since this channel's readers may not see them. With
    `or_own`, the caller's own schedules in other channels are found too.
    """
    # A copied autocomplete suggestion arrives as it was shown, with the id before its first `·`.
    id = typed.partition("·")[0].strip(" `\"'").lower()
    schedules = await schedules_here(context)
    if or_own:
        schedules += await own_schedules(context)
    for schedule in schedules:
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
    """Resume a paused schedule.

    It then runs as the caller, so that nobody sets another person's permissions to work.
    """
    if not schedule.belongs_to(context.caller):
        raise Denied(
            "Only its creator can resume a schedule, since it runs with their permissions. "
            "/schedule add makes one of your own."
        )

    def resume(session: Session) -> Schedule:
        row = session.get(ScheduleRow, schedule.id)
        if row is None or row.paused_at is None:
            raise UsageError("That schedule is not paused. /schedule list shows when it runs next.")
        return _restart_as(row, context.caller, now)

    return await context.database.write(resume)


def _restart_as(row: ScheduleRow, caller: Caller, now: datetime) -> Schedule:
    """Make a schedule the caller's, clear its failures, and let it run again from `now`."""
    if row.paused_at:
        # The times that passed during the pause neither fire nor count as missed.
        row.fired_to = max(row.fired_to, now)
    row.user_id = caller.user_id
    row.failures = 0
    row.error = None
    row.paused_at = None
    return Schedule.from_row(row)


async def end_standups(context: Context) -> int:
    """Remove the channel's stand-up schedules, and return how many it had."""
    ids = [
        schedule.id for schedule in await schedules_here(context) if schedule.work.kind == "standup"
    ]
    await _delete(context.database, ScheduleRow.id.in_(ids))
    return len(ids)


async def forget_channel(database: Database, channel_id: str) -> None:
    """Delete the schedules of a channel that is gone, and those of its threads."""
    await _delete(database, _is_in(channel_id))


def delete_schedules_in(session: Session, channel_id: str) -> None:
    """Do what `forget_channel` does, as part of a larger transaction."""
    session.execute(delete(ScheduleRow).where(_is_in(channel_id)))


def _is_in(channel_id: str) -> ColumnElement[bool]:
    """Return the SQL condition for the schedules of a channel and of its threads."""
    return or_(ScheduleRow.channel_id == channel_id, ScheduleRow.parent_channel_id == channel_id)


async def expire_paused(database: Database, retention_days: float, now: datetime) -> None:
    """Delete the schedules that have been paused for longer than history is kept."""
    # A longer time than a century could overflow a date.
    cutoff = now - timedelta(days=min(retention_days, _DAYS_IN_A_CENTURY))
    await _delete(database, ScheduleRow.paused_at < cutoff)


async def _delete(database: Database, condition: ColumnElement[bool]) -> None:
    """Delete the schedules that meet `condition`. If there is none, no write is made."""
    if await all_schedules(database, condition):
        await database.write(lambda session: session.execute(delete(ScheduleRow).where(condition)))
