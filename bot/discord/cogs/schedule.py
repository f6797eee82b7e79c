"""`/schedule`, which adds, lists, tries, resumes and removes schedules."""

import asyncio

import discord
from discord import app_commands
from discord.utils import utcnow

from bot.discord.cogs.pipeline import parse_inputs
from bot.discord.cogs.standup import complete_zone
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, respond
from bot.discord.live.destination import deliver_all
from bot.discord.live.front_end import answer_with_job
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import Choices, complete_from
from bot.discord.options.subscribers import require_posting
from bot.discord.render import schedules as render
from subagents.engine import Context
from subagents.inputs.memos import recall_memo
from subagents.schedules import records
from subagents.schedules.firings import request_for
from subagents.schedules.parsing import read_timetables
from subagents.schedules.running import SCHEDULE
from subagents.schedules.timetable import Timetable
from subagents.schedules.work import ScheduledWork, prepare_work
from subagents.team.standup.times import parse_time_zone

_WHICH = "Its id, from /schedule list"
# What can be scheduled, each with a hint on the option `text`.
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
    """Suggest this channel's schedules."""

    async def options(context: Context) -> dict[str, str]:
        labels = {}
        for schedule in await records.schedules_here(context):
            work = f"{schedule.work.kind} {schedule.work.text}"
            labels[schedule.id] = f"{schedule.id} · {schedule.timetable.words} · {work}"
        return labels

    return await complete_from(interaction, typed, options)


class Schedules(Feature):
    """The commands and buttons of `/schedule`. A deleted channel's schedules are removed."""

    schedule = app_commands.Group(
        name="schedule",
        description="Run a prompt, an errand, the inbox, the stand-up or a pipeline at set times.",
        extras={"example": "/schedule add when: every Monday 9am what: inbox"},
    )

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
        what=[
            app_commands.Choice(name=f"{kind} · {hint}", value=kind)
            for kind, hint in _KINDS.items()
        ]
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
        zone = await asyncio.to_thread(parse_time_zone, timezone or context.settings.timezone)
        timetables = await asyncio.to_thread(read_timetables, when, zone, utcnow())
        work = ScheduledWork(what, text, inputs=parse_inputs(inputs), is_quiet=quiet)
        work = await prepare_work(context, work)
        await records.check_room(context, work, timetables[0])
        drafts = await records.keep_drafts(context, work, timetables)
        if len(drafts) > 1:  # `when` can be read in several ways.
            await deliver(interaction, render.question(work, drafts, utcnow()))
        else:
            [(memo_id, timetable)] = drafts.items()
            await deliver(interaction, render.preview(work, timetable, utcnow(), memo_id))

    @action("schedule-save")
    async def save(self, interaction: Interaction, memo_id: str) -> None:
        """Save the drafted schedule, and announce it in the channel."""
        context = await self.begin_update(interaction)
        draft = await recall_memo(context, memo_id)
        work = ScheduledWork(**draft["job"])
        timetable = Timetable(**draft["timetable"])
        added = await records.add_schedule(context, work, timetable, utcnow())
        await deliver(interaction, Reply(f"✅ Saved as `{added.id}`."))
        await respond(interaction, render.announcement("Scheduled", added, utcnow()))

    @schedule.command(name="list")
    @answers_errors
    async def list_all(self, interaction: Interaction) -> None:
        """List this channel's schedules, and where your others are."""
        context = await self.begin(interaction, private=True)
        here = await records.schedules_here(context)
        own_schedules = await records.own_schedules(context)
        await deliver_all(interaction, render.schedule_list(here, own_schedules, utcnow()))

    @schedule.command()
    @app_commands.describe(schedule=_WHICH)
    @app_commands.autocomplete(schedule=complete_schedule)
    @answers_errors
    async def remove(self, interaction: Interaction, schedule: str) -> None:
        """Remove a schedule."""
        context = await self.begin(interaction)
        chosen = await records.find_schedule(context, schedule, or_own=True)
        is_moderator = interaction.permissions.manage_messages
        await records.remove_schedule(context, chosen, is_moderator=is_moderator)
        is_here = chosen.channel_id == context.caller.channel_id
        await deliver(interaction, render.removed(chosen, is_here=is_here))

    @schedule.command(name="run")
    @app_commands.describe(schedule=_WHICH)
    @app_commands.autocomplete(schedule=complete_schedule)
    @answers_errors
    async def run_now(self, interaction: Interaction, schedule: str) -> None:
        """Try a schedule now, with your own permissions and budget. Its times stay as they are."""
        context = await self.begin(interaction)
        chosen = await records.find_schedule(context, schedule)
        await answer_with_job(interaction, context, SCHEDULE, request_for(chosen, utcnow(), "try"))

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
        chosen = await records.find_schedule(context, id)
        resumed = await records.resume_schedule(context, chosen, utcnow())
        await deliver(interaction, render.announcement("Resumed", resumed, utcnow()))

    @Feature.listener()
    async def on_guild_channel_delete(self, channel: discord.abc.GuildChannel) -> None:
        await records.forget_channel(self.bot.engine.database, str(channel.id))

    @Feature.listener()
    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        await records.forget_channel(self.bot.engine.database, str(event.thread_id))
