"""`/schedule`, and firing schedules when their times come."""

import asyncio
import logging
from contextvars import copy_context
from dataclasses import replace
from datetime import datetime

import discord
from discord import app_commands
from discord.ext import tasks
from discord.utils import utcnow

from bot.discord.cogs.pipeline import parse_inputs
from bot.discord.cogs.standup import complete_zone
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, respond
from bot.discord.live.destination import UNSENT, Destination, deliver_all
from bot.discord.live.firing import fire_if_due
from bot.discord.live.scheduled import let_people_reply, run_job
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import Choices, complete_from
from bot.discord.options.subscribers import require_posting
from bot.discord.render import schedules as render
from subagents.base.errors import GoferError
from subagents.engine import Context
from subagents.inputs.memos import recall_memo
from subagents.schedules import records
from subagents.schedules.clock import ScheduleClock
from subagents.schedules.firings import time_due, time_missed
from subagents.schedules.jobs import ScheduledJob, prepare_job
from subagents.schedules.parsing import read_timetables
from subagents.schedules.timetable import Timetable
from subagents.team.standup.times import zone_called

log = logging.getLogger(__name__)

# Between looks for what no tick tells of: another process's changes, and firings to try again.
ROUND_SECONDS = 300
_WHICH = "Its id, from /schedule list"
_KINDS = {
    "prompt": "text is what to ask",
    "standup": "text may name repositories",
    "inbox": "pull requests that wait; text may name repositories",
    "pipeline": "text is its name",
    "gitstatus": "text may name repositories",
    "review": "text is a repository, a range, or both",
    "commit-msg": "text is a repository, a range, or both",
    "search": "text is the question",
    "summarize": "text is what to summarise",
    "explain": "text is what to explain",
}


async def complete_schedule(interaction: Interaction, typed: str) -> Choices:
    async def options(context: Context) -> dict[str, str]:
        found = await records.schedules_here(context)
        return {
            it.id: f"{it.id} · {it.timetable.words} · {it.job.kind} {it.job.text}" for it in found
        }

    return await complete_from(interaction, typed, options)


class Schedules(Feature):
    schedule = app_commands.Group(
        name="schedule",
        description="Run a prompt, an errand, the inbox, the stand-up or a pipeline at set times.",
        extras={"example": "/schedule add when: every Monday 9am what: inbox"},
    )

    async def cog_load(self) -> None:
        assert self.bot.user
        name = str(self.bot.user.id)
        self._origin = copy_context()
        self._clock = ScheduleClock(self.bot.engine, name, self._is_mine, self._on_tick)
        self._firing: set[str] = set()
        self._rounds.start()

    async def cog_unload(self) -> None:
        self._rounds.cancel()
        self._clock.stop_hearing()
        await super().cog_unload()
        await self._clock.aclose()

    @schedule.command()
    @app_commands.describe(
        when="every Monday 9am, weekdays 09:30, every 2 hours, first of the month, or cron",
        what="What to run; leave out for a prompt",
        text="The prompt, the pipeline's name, or what the errand is about",
        inputs='A pipeline\'s, as base=main topic="how refunds work"',
        timezone="If not the team's, such as Europe/Berlin",
        quiet="Post nothing when there is nothing to say",
    )
    @app_commands.choices(
        what=[app_commands.Choice(name=f"{it} · {how}", value=it) for it, how in _KINDS.items()]
    )
    @app_commands.autocomplete(timezone=complete_zone)
    @answers_errors
    async def add(
        self,
        interaction: Interaction,
        when: str,
        what: str = "prompt",
        text: str = "",
        inputs: str = "",
        timezone: str | None = None,
        quiet: bool = False,
    ) -> None:
        """Show the next three times of a new schedule, with a button to save it."""
        require_posting(interaction)
        context = await self.begin(interaction, private=True)
        zone = await asyncio.to_thread(zone_called, timezone or context.settings.timezone)
        readings = await asyncio.to_thread(read_timetables, when, zone, utcnow())
        job = ScheduledJob(what, text, inputs=parse_inputs(inputs), is_quiet=quiet)
        job = await prepare_job(context, job)
        await records.check_room(context, job, readings[0])
        drafts = await records.keep_drafts(context, job, readings)
        if len(drafts) > 1:
            await deliver(interaction, render.question(job, drafts, utcnow()))
        else:
            [(memo_id, timetable)] = drafts.items()
            await deliver(interaction, render.preview(job, timetable, utcnow(), memo_id))

    @action("schedule-save")
    async def save(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        draft = await recall_memo(context, memo_id)
        job = ScheduledJob(**draft["job"])
        timetable = Timetable(**draft["timetable"])
        added = await records.add_schedule(context, job, timetable, utcnow())
        self.bot.dispatch("schedules_changed")
        await deliver(interaction, Reply(f"✅ Saved as `{added.id}`."))
        await respond(interaction, render.announcement("Scheduled", added, utcnow()))

    @schedule.command(name="list")
    @answers_errors
    async def list_all(self, interaction: Interaction) -> None:
        """List this channel's schedules, and where your others are."""
        context = await self.begin(interaction, private=True)
        here = await records.schedules_here(context)
        own = await records.own_schedules(context)
        await deliver_all(interaction, render.schedule_list(here, own, utcnow()))

    @schedule.command()
    @app_commands.describe(schedule=_WHICH)
    @app_commands.autocomplete(schedule=complete_schedule)
    @answers_errors
    async def remove(self, interaction: Interaction, schedule: str) -> None:
        """Remove a schedule."""
        context = await self.begin(interaction)
        found = await records.find_schedule(context, schedule, or_own=True)
        is_moderator = interaction.permissions.manage_messages
        await records.remove_schedule(context, found, is_moderator=is_moderator)
        self.bot.dispatch("schedules_changed")
        is_here = found.channel_id == context.caller.channel_id
        await deliver(interaction, render.removed(found, is_here=is_here))

    @schedule.command(name="run")
    @app_commands.describe(schedule=_WHICH)
    @app_commands.autocomplete(schedule=complete_schedule)
    @answers_errors
    async def run_now(self, interaction: Interaction, schedule: str) -> None:
        """Try a schedule now, with your own permissions and budget. Its times stay as they are."""
        context = await self.begin(interaction)
        destination = Destination.of_command(interaction)
        found = await records.find_schedule(context, schedule)

        async def run() -> None:
            job = replace(found.job, is_quiet=False)
            result = await run_job(destination, context, job, found.period_start(utcnow()))
            for reply in render.headed(found, result.replies) if result.replies else ():
                await destination.hand_over(reply)
            await let_people_reply(destination, context, result)

        await self.keep_going(run())

    @schedule.command()
    @app_commands.describe(schedule=_WHICH)
    @app_commands.autocomplete(schedule=complete_schedule)
    @answers_errors
    async def resume(self, interaction: Interaction, schedule: str) -> None:
        """Start a schedule again that its failures have paused."""
        await self.press_resume(interaction, schedule)

    @action("schedule-resume")
    async def press_resume(self, interaction: Interaction, id: str) -> None:
        context = await self.begin(interaction)
        found = await records.find_schedule(context, id)
        resumed = await records.resume_schedule(context, found, utcnow())
        self.bot.dispatch("schedules_changed")
        await deliver(interaction, render.announcement("Resumed", resumed, utcnow()))

    @Feature.listener()
    async def on_guild_channel_delete(self, channel: discord.abc.GuildChannel) -> None:
        self.keep_going(self._look(deleted=channel.id))

    @Feature.listener()
    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        self.keep_going(self._look(deleted=event.thread_id))

    @Feature.listener("on_ready")
    @Feature.listener()
    async def on_schedules_changed(self) -> None:
        self.keep_going(self._look())

    @tasks.loop(seconds=ROUND_SECONDS)
    async def _rounds(self) -> None:
        if self.bot.is_ready():
            self.keep_going(self._look())

    def _on_tick(self, id: str, at: datetime) -> None:
        # It arrives in an empty context, and its work belongs in the bot's.
        self._origin.run(self.keep_going, self._look(tick=(id, at)))

    def _is_mine(self, schedule: records.Schedule) -> bool:
        return self.bot.get_guild(int(schedule.guild_id)) is not None

    async def _look(
        self, *, tick: tuple[str, datetime] | None = None, deleted: int | None = None
    ) -> None:
        """Bring DBOS up to date, and fire what is due: after a tick, only its schedule."""
        database = self.bot.engine.database
        try:
            if deleted:
                await records.forget_channel(database, str(deleted))
            await records.expire_paused(database, self.bot.settings.retention_days, utcnow())
            active = await self._clock.reconcile()
        except GoferError as error:
            log.warning("No schedule was looked at. %s", error)
            return
        except Exception:
            log.exception("No schedule was looked at.")
            return
        now = utcnow()
        if tick:
            # The machine that ticked may be ahead of this one.
            active = [one for one in active if one.id == tick[0]]
            now = max(now, tick[1])
        for schedule in active:
            if schedule.host or time_due(schedule, now) or time_missed(schedule, now):
                self.keep_going(self._fire(schedule, now))

    async def _fire(self, schedule: records.Schedule, now: datetime) -> None:
        if schedule.id in self._firing or not (host := self._clock.host):
            return
        self._firing.add(schedule.id)
        try:
            await fire_if_due(self.bot, schedule, host, now)
        except (GoferError, *UNSENT) as error:
            log.warning("Schedule %s did not fire. %s", schedule.id, error)
        except Exception:
            log.exception("Schedule %s failed unexpectedly.", schedule.id)
        finally:
            self._firing.discard(schedule.id)
