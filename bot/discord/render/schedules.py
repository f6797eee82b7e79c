"""`/schedule`: the preview, the list, and what stands above a run's result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import discord

from bot.discord.messages.answers import answer_replies
from bot.discord.messages.markup import MAX_CONTENT, label, plain, size, timestamp
from bot.discord.messages.reply import Reply, button
from bot.discord.options.subscribers import describe_repositories
from subagents.base.text import count
from subagents.schedules.firings import MOST_FAILURES
from subagents.schedules.records import Schedule
from subagents.schedules.timetable import Timetable
from subagents.schedules.work import ScheduledWork

# Leaves room for redaction on the way out.
_LIMIT = MAX_CONTENT - 60
# How many characters of a schedule's text are shown, in three kinds of place.
_TEXT_IN_PREVIEW = 900
_TEXT_IN_ENTRY = 200
_TEXT_IN_HEADING = 120
# Discord's limit for a button's label.
_LONGEST_LABEL = 80
_TERMS = (
    "-# It posts here, runs with the permissions that you have then, asks for no approval, "
    "and counts against your budget."
)


def preview(work: ScheduledWork, timetable: Timetable, now: datetime, memo_id: str) -> Reply:
    """Return a schedule that is not saved yet, with its next times and a Save button."""
    lines = [
        f"**Not saved yet** · {_describe_work(work, _TEXT_IN_PREVIEW)}",
        _describe_times(timetable),
        *_next_three_times(timetable, now),
        _TERMS,
    ]
    save = button("Save", "schedule-save", memo_id, style=discord.ButtonStyle.primary)
    return Reply("\n".join(lines), controls=[save])


def question(work: ScheduledWork, readings: Mapping[str, Timetable], now: datetime) -> Reply:
    """Ask which of several timetables was meant, with a Save button for each.

    `readings` holds the timetables by the id of their memo.
    """
    lines = [f"**Which do you mean?** Not saved yet · {_describe_work(work, _TEXT_IN_ENTRY)}"]
    controls = []
    for number, (memo_id, timetable) in enumerate(readings.items(), 1):
        lines.append(
            f"{number}. {_describe_times(timetable)} · next {timestamp(next(timetable.after(now)))}"
        )
        controls.append(
            button(label(f"Save {timetable.words}", _LONGEST_LABEL), "schedule-save", memo_id)
        )
    return Reply("\n".join([*lines, _TERMS]), controls=controls)


def announcement(verb: str, schedule: Schedule, now: datetime) -> Reply:
    """Tell the channel that a schedule has been `verb`, such as "Scheduled" or "Resumed"."""
    return Reply(f"⏰ **{verb}** {_describe_schedule(schedule, now)}")


def removed(schedule: Schedule, *, is_here: bool) -> Reply:
    """Say that a schedule is removed. What it ran is named only in its own channel."""
    detail = (
        f" · {_describe_work(schedule.work, _TEXT_IN_ENTRY)}" if is_here else ", in another channel"
    )
    return Reply(f"🔕 **Removed** `{schedule.id}`{detail}")


def schedule_list(here: Sequence[Schedule], own: Sequence[Schedule], now: datetime) -> list[Reply]:
    """List the schedules `here` in full, and say where the person's `own` others are."""
    lines = [f"**{count(len(here), 'schedule')} here**" if here else "Nothing is scheduled here."]
    for schedule in here:
        icon = "⏸️" if schedule.paused_at else "⏰"
        lines.append(f"{icon} {_describe_schedule(schedule, now)}")
    ids_here = {schedule.id for schedule in here}
    notes = [
        f"-# Also yours: `{schedule.id}` in <#{schedule.channel_id}>"
        for schedule in own
        if schedule.id not in ids_here
    ]
    return answer_replies("\n".join(lines), notes)


def standup_scheduled(added: Schedule, here: Sequence[Schedule], now: datetime) -> Reply:
    """Confirm a new stand-up, and name the other stand-ups among the schedules `here`."""
    repos = describe_repositories(added.work.repos)
    lines = [f"🔔 The stand-up for {repos} comes here on {_describe_times(added.timetable)}."]
    lines += _next_three_times(added.timetable, now)
    for other in here:
        if other.work.kind == "standup" and other.id != added.id:
            times = _describe_times(other.timetable)
            lines.append(f"-# Also on {times}: `/schedule remove schedule:{other.id}` ends that.")
    return Reply("\n".join(lines))


def standups_ended(number: int) -> Reply:
    """Say that the channel's `number` stand-up schedules are removed, or that it had none."""
    if not number:
        return Reply("🔕 The stand-up was not scheduled here.")
    text = "🔕 The stand-up is no longer scheduled here."
    if number > 1:
        text += f" All {number} of its schedules are removed."
    return Reply(text)


def with_heading(schedule: Schedule, replies: Sequence[Reply]) -> list[Reply]:
    """Name the schedule above its result, since no command there says why the result came."""
    heading = f"-# ⏰ `{schedule.id}` · {_describe_work(schedule.work, _TEXT_IN_HEADING)}"
    first, *rest = replies
    content = f"{heading}\n{first.content}".strip()
    if size(content) > _LIMIT:
        return [Reply(heading), *replies]
    return [replace(first, content=content), *rest]


def missed(schedule: Schedule, time: datetime) -> Reply:
    """Say that a schedule did not run at `time`.

    Without this, a quiet schedule's silence would look like good news.
    """
    return Reply(
        f"⚠️ **Missed** `{schedule.id}` · {_describe_work(schedule.work, _TEXT_IN_HEADING)}\n"
        f"It was due {timestamp(time)}, when I could not run it. "
        f"`/schedule run schedule:{schedule.id}` runs it now."
    )


def paused(schedule: Schedule) -> Reply:
    """Say that a schedule is paused, and ping its creator, who alone can resume it."""
    whose = f" of <@{schedule.user_id}>" if schedule.user_id else ""
    return Reply(
        f"⏸️ **Paused** `{schedule.id}`{whose} after {MOST_FAILURES} failures in a row · "
        f"{_describe_work(schedule.work, _TEXT_IN_HEADING)}\n{plain(schedule.error or '', 500)}\n"
        f"-# Once that is put right: `/schedule resume schedule:{schedule.id}` in "
        f"<#{schedule.channel_id}>. `/schedule remove` ends it.",
        controls=[button("Resume", "schedule-resume", schedule.id)],
        pings=[schedule.user_id] if schedule.user_id else [],
    )


def _describe_schedule(schedule: Schedule, now: datetime) -> str:
    """Describe a schedule: what it runs, when and as whom, and its last failure."""
    facts = [_describe_times(schedule.timetable)]
    if schedule.user_id:
        facts.append(f"as <@{schedule.user_id}>")
    upcoming = f"next {timestamp(next(schedule.timetable.after(now)))}"
    facts.append("paused" if schedule.paused_at else upcoming)
    lines = [
        f"`{schedule.id}` · {_describe_work(schedule.work, _TEXT_IN_ENTRY)}",
        f"-# {' · '.join(facts)}",
    ]
    if schedule.error:
        lines.append(f"-# Failed {count(schedule.failures, 'time')}: {plain(schedule.error, 150)}")
    return "\n".join(lines)


def _describe_work(work: ScheduledWork, limit: int) -> str:
    """Describe what a schedule runs. Its text or its repositories are cut to `limit`."""
    words = " ".join([work.text, *(f"{name}={value}" for name, value in work.inputs.items())])
    about = plain(", ".join(work.repos) if work.repos else words, limit)
    description = f"{work.kind}: {about}" if about else work.kind
    return f"{description} · quiet" if work.is_quiet else description


def _describe_times(timetable: Timetable) -> str:
    return f"{plain(timetable.words, 100)}, {plain(timetable.timezone)} time"


def _next_three_times(timetable: Timetable, now: datetime) -> list[str]:
    """Return a bullet for each of the next three times, as a full date and as a relative time."""
    times = timetable.upcoming(now)
    return [f"- <t:{int(time.timestamp())}:F> · {timestamp(time)}" for time in times]
