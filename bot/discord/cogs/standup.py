"""`/standup`, and posting it on a schedule."""

import asyncio
from dataclasses import replace
from datetime import datetime, timedelta

import discord
from discord import app_commands
from discord.ext import tasks
from discord.utils import utcnow

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.repositories import Choices, complete_repository, query_of
from bot.discord.interaction.subscribers import covered, require_posting, serve_subscribers
from bot.discord.live.destination import deliver_all
from bot.discord.messages.markup import MAX_CHOICES, plain, timestamp
from bot.discord.messages.reply import Reply, arguments_of
from bot.discord.render.standup import standup_reply
from subagents.base.errors import UsageError
from subagents.base.zones import zone_names
from subagents.engine import Context
from subagents.team.standup.report import standup
from subagents.team.standup.times import Schedule, parse_since, zone_called
from subagents.team.subscriptions import Subscription, mark_served, subscribe, unsubscribe

# A stand-up that the bot was down for is still posted this late. After that, the next covers it.
_LATEST = timedelta(hours=3)


async def complete_zone(_: Interaction, typed: str) -> Choices:
    wanted = typed.strip().lower().replace(" ", "_")
    zones = await asyncio.to_thread(zone_names)
    names = [name for key, name in zones.items() if wanted in key][:MAX_CHOICES]
    return [app_commands.Choice(name=name, value=name) for name in names]


class Standups(Feature):
    async def cog_load(self) -> None:
        self._clock.start()

    async def cog_unload(self) -> None:
        self._clock.cancel()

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
        zone = await asyncio.to_thread(zone_called, timezone or context.settings.timezone)
        query = query_of(context, repo)
        if schedule is None:
            start = parse_since(since, datetime.now(zone))
            reply = standup_reply(await standup(context, query, start))
        elif since:
            raise UsageError(
                "Leave out since: a scheduled stand-up covers the time since the last."
            )
        elif schedule.strip().lower() == "off":
            was_on = await unsubscribe(context.database, "standup", context.caller.channel_id)
            reply = Reply(
                f"🔕 The stand-up {'is no longer' if was_on else 'was not'} scheduled here."
            )
        else:
            require_posting(interaction)
            reply = await _schedule(context, query, Schedule.parse(schedule, zone))
        await deliver_all(interaction, [reply])

    @tasks.loop(minutes=1)
    async def _clock(self) -> None:
        await serve_subscribers(self.bot, "standup", self._post_if_due)

    async def _post_if_due(
        self, subscription: Subscription, target: discord.PartialMessageable
    ) -> None:
        engine, options, now = self.bot.engine, subscription.options, utcnow()
        zone = await asyncio.to_thread(zone_called, options["timezone"])
        schedule = Schedule.parse(options["schedule"], zone)
        due = schedule.latest(now)
        if due <= subscription.served_at or now - due > _LATEST:
            return
        context = await subscription.context(engine)
        if not context.scope.repositories:
            return
        since = min(subscription.served_at, schedule.latest(due - timedelta(seconds=1)))
        reply = standup_reply(await standup(context, None, since))
        # Marked first, so that neither a crash nor a second process posts it twice.
        if await mark_served(engine.database, subscription, due):
            try:
                await target.send(**arguments_of(engine, reply))
            except (discord.HTTPException, OSError):
                await mark_served(
                    engine.database, replace(subscription, served_at=due), subscription.served_at
                )
                raise


async def _schedule(context: Context, query: str | None, schedule: Schedule) -> Reply:
    now, zone = utcnow(), schedule.zone.key
    names = await subscribe(context, "standup", query, now, schedule=str(schedule), timezone=zone)
    return Reply(
        f"🔔 The stand-up for {covered(names)} comes here on {schedule}, {plain(zone)} time. "
        f"The next is {timestamp(schedule.next(now))}."
    )
