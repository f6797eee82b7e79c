"""`/standup`, which can also put itself on a schedule."""

import asyncio
from datetime import datetime
from zoneinfo import ZoneInfo

from discord import app_commands
from discord.utils import utcnow

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.live.destination import deliver_all
from bot.discord.messages.markup import MAX_CHOICES
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import Choices, complete_repository, repository_query
from bot.discord.options.subscribers import require_posting
from bot.discord.render.schedules import question, standup_scheduled, standups_ended
from bot.discord.render.standup import standup_reply
from subagents.base.errors import UsageError
from subagents.base.zones import zone_names
from subagents.engine import Context
from subagents.schedules.parsing import read_timetables
from subagents.schedules.records import add_schedule, end_standups, keep_drafts, schedules_here
from subagents.schedules.work import ScheduledWork, prepare_work
from subagents.team.standup.report import standup
from subagents.team.standup.times import parse_since, parse_time_zone


async def complete_zone(_: Interaction, typed: str) -> Choices:
    """Suggest the time zones whose names contain `typed`."""
    wanted = typed.strip().lower().replace(" ", "_")
    zones = await asyncio.to_thread(zone_names)
    names = [name for key, name in zones.items() if wanted in key][:MAX_CHOICES]
    return [app_commands.Choice(name=name, value=name) for name in names]


class Standups(Feature):
    """`/standup`, which shows the stand-up now or schedules it."""

    @app_commands.command(extras={"example": "/standup since: monday"})
    @app_commands.describe(
        since="yesterday, monday, 3d or YYYY-MM-DD; leave out for the last working day",
        repo="A name, path, glob or description; leave out for all",
        schedule="Post it here regularly: 09:30 (working days), mon,thu 9am, daily 17:00, or off",
        timezone="If not the team's, such as Europe/Berlin",
        private="Show it only to you",
    )
    @app_commands.autocomplete(repo=complete_repository, timezone=complete_zone)
    @answers_errors
    async def standup(
        self,
        interaction: Interaction,
        since: str | None = None,
        repo: str | None = None,
        schedule: str | None = None,
        timezone: str | None = None,
        private: bool = False,
    ) -> None:
        """Show what each person landed, is working on, and is about to conflict with."""
        context = await self.begin(interaction, private=private)
        zone = await asyncio.to_thread(parse_time_zone, timezone or context.settings.timezone)
        query = repository_query(context, repo)
        if schedule is None:
            start = parse_since(since, datetime.now(zone))
            await deliver_all(interaction, [standup_reply(await standup(context, query, start))])
            return
        if since:
            raise UsageError(
                "Leave out since: a scheduled stand-up covers the time since the last."
            )
        if schedule.strip().lower() == "off":
            reply = standups_ended(await end_standups(context))
        else:
            require_posting(interaction)
            reply = await _schedule_standup(context, query, schedule, zone)
        await deliver_all(interaction, [reply])


async def _schedule_standup(
    context: Context, query: str | None, when: str, zone: ZoneInfo
) -> Reply:
    """Schedule the stand-up and confirm that, or ask which of several times `when` means."""
    timetables = await asyncio.to_thread(read_timetables, when, zone, utcnow())
    work = await prepare_work(context, ScheduledWork("standup", query or ""))
    if len(timetables) > 1:
        return question(work, await keep_drafts(context, work, timetables), utcnow())
    added = await add_schedule(context, work, timetables[0], utcnow())
    return standup_scheduled(added, await schedules_here(context), utcnow())
