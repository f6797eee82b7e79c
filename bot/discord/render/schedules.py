"""`/schedule`: the preview, the list, and what stands above a run's result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import discord

from bot.discord.messages.answers import answer_replies
from bot.discord.messages.markup import MAX_CONTENT, label, plain, size, timestamp
from bot.discord.messages.reply import Reply, button
from bot.discord.options.subscribers import covered
from subagents.base.text import count
from subagents.schedules.firings import MOST_FAILURES
from subagents.schedules.jobs import ScheduledJob
from subagents.schedules.records import Schedule
from subagents.schedules.timetable import Timetable

# Leaves room for redaction on the way out.
_LIMIT = MAX_CONTENT - 60
_TERMS = (
    "-# It posts here, runs with the permissions that you have then, asks for no approval, "
    "and counts against your budget."
)


def preview(job: ScheduledJob, timetable: Timetable, now: datetime, memo_id: str) -> Reply:
    lines = [
        f"**Not saved yet** · {_what(job, 900)}",
        _when(timetable),
        *_next_three(timetable, now),
        _TERMS,
    ]
    save = button("Save", "schedule-save", memo_id, style=discord.ButtonStyle.primary)
    return Reply("\n".join(lines), controls=[save])


def question(job: ScheduledJob, readings: Mapping[str, Timetable], now: datetime) -> Reply:
    """`readings` are by the id of the memo that holds each."""
    lines = [f"**Which do you mean?** Not saved yet · {_what(job, 200)}"]
    controls = []
    for number, (memo_id, timetable) in enumerate(readings.items(), 1):
        lines.append(f"{number}. {_when(timetable)} · next {timestamp(next(timetable.after(now)))}")
        controls.append(button(label(f"Save {timetable.words}", 80), "schedule-save", memo_id))
    return Reply("\n".join([*lines, _TERMS]), controls=controls)


def announcement(verb: str, schedule: Schedule, now: datetime) -> Reply:
    return Reply(f"⏰ **{verb}** {_entry(schedule, now)}")


def removed(schedule: Schedule, *, is_here: bool) -> Reply:
    what = f" · {_what(schedule.job, 200)}" if is_here else ", in another channel"
    return Reply(f"🔕 **Removed** `{schedule.id}`{what}")


def schedule_list(here: Sequence[Schedule], own: Sequence[Schedule], now: datetime) -> list[Reply]:
    heading = f"**{count(len(here), 'schedule')} here**" if here else "Nothing is scheduled here."
    lines = [heading, *(f"{'⏸️' if one.paused_at else '⏰'} {_entry(one, now)}" for one in here)]
    ids = {one.id for one in here}
    elsewhere = [f"`{one.id}` in <#{one.channel_id}>" for one in own if one.id not in ids]
    return answer_replies("\n".join(lines), [f"-# Also yours: {one}" for one in elsewhere])


def standup_scheduled(added: Schedule, here: Sequence[Schedule], now: datetime) -> Reply:
    lines = [
        f"🔔 The stand-up for {covered(added.job.repos)} comes here on {_when(added.timetable)}.",
        *_next_three(added.timetable, now),
    ]
    lines += (
        f"-# Also on {_when(one.timetable)}: `/schedule remove schedule:{one.id}` ends that."
        for one in here
        if one.job.kind == "standup" and one.id != added.id
    )
    return Reply("\n".join(lines))


def standups_ended(number: int) -> Reply:
    several = f" All {number} of its schedules are removed." if number > 1 else ""
    return Reply(
        f"🔕 The stand-up {'is no longer' if number else 'was not'} scheduled here.{several}"
    )


def with_heading(schedule: Schedule, replies: Sequence[Reply]) -> list[Reply]:
    """Name the schedule above its result, since no command there says why the result came."""
    heading, (first, *rest) = f"-# ⏰ `{schedule.id}` · {_what(schedule.job, 120)}", replies
    content = f"{heading}\n{first.content}".strip()
    if size(content) > _LIMIT:
        return [Reply(heading), *replies]
    return [replace(first, content=content), *rest]


def missed(schedule: Schedule, time: datetime) -> Reply:
    """Without this, a quiet schedule's silence would look like good news."""
    return Reply(
        f"⚠️ **Missed** `{schedule.id}` · {_what(schedule.job, 120)}\n"
        f"It was due {timestamp(time)}, when I could not run it. "
        f"`/schedule run schedule:{schedule.id}` runs it now."
    )


def paused(schedule: Schedule) -> Reply:
    """It pings the creator, who alone can resume it."""
    creator = [schedule.user_id] if schedule.user_id else []
    whose = "".join(f" of <@{id}>" for id in creator)
    return Reply(
        f"⏸️ **Paused** `{schedule.id}`{whose} after {MOST_FAILURES} failures in a row · "
        f"{_what(schedule.job, 120)}\n{plain(schedule.error or '', 500)}\n"
        f"-# Once that is put right: `/schedule resume schedule:{schedule.id}` in "
        f"<#{schedule.channel_id}>. `/schedule remove` ends it.",
        controls=[button("Resume", "schedule-resume", schedule.id)],
        pings=creator,
    )


def _entry(schedule: Schedule, now: datetime) -> str:
    facts = [_when(schedule.timetable)]
    facts += [f"as <@{schedule.user_id}>"] if schedule.user_id else []
    upcoming = f"next {timestamp(next(schedule.timetable.after(now)))}"
    facts.append("paused" if schedule.paused_at else upcoming)
    lines = [f"`{schedule.id}` · {_what(schedule.job, 200)}", f"-# {' · '.join(facts)}"]
    if schedule.error:
        lines.append(f"-# Failed {count(schedule.failures, 'time')}: {plain(schedule.error, 150)}")
    return "\n".join(lines)


def _what(job: ScheduledJob, limit: int) -> str:
    words = " ".join([job.text, *(f"{name}={value}" for name, value in job.inputs.items())])
    about = plain(", ".join(job.repos or [words]), limit)
    return job.kind + f": {about}" * bool(about) + " · quiet" * job.is_quiet


def _when(timetable: Timetable) -> str:
    return f"{plain(timetable.words, 100)}, {plain(timetable.timezone)} time"


def _next_three(timetable: Timetable, now: datetime) -> list[str]:
    times = timetable.upcoming(now)
    return [f"- <t:{int(time.timestamp())}:F> · {timestamp(time)}" for time in times]
