"""A schedule whose time has come: whose it is now, running it, and telling the channel."""

from dataclasses import replace
from datetime import datetime

import discord

from bot.discord.access.visibility import HiddenChannel
from bot.discord.interaction.bot import BaseBot
from bot.discord.live.destination import Destination, Posted
from bot.discord.live.resuming import resumed
from bot.discord.live.scheduled import JobResult, failed, let_people_reply, run_job
from bot.discord.render.schedules import headed, missed, paused
from subagents.admin.budgets import without_rate
from subagents.base.errors import Denied
from subagents.core.caller import Caller
from subagents.engine import Context
from subagents.schedules.firings import Firing, claim, conclude, give_up_missed, not_delivered
from subagents.schedules.records import Schedule, forget_channel

_UNKNOWN_CHANNEL = 10003
_CUT_OFF = (
    "Gofer went down during this run, so part of the work may have been done. It is not repeated."
)
_REFUSED = (
    "Discord did not take the result in its channel. "
    "I need View Channel, Send Messages, Embed Links and Attach Files there."
)


async def fire_if_due(bot: BaseBot, schedule: Schedule, host: str, now: datetime) -> None:
    """If Discord or the database is down, this raises before the time is used up."""
    guild = bot.get_guild(int(schedule.guild_id))
    if guild is None or guild.unavailable or not await bot.access.serves(guild.id):
        return
    found = await _creator(bot, guild, schedule)
    if not found:
        return
    destination, context = found
    firing = await claim(bot.engine, schedule.id, host, now)
    if not firing:
        time = await give_up_missed(bot.engine, schedule.id, now)
        if time:
            await destination.hand_over(missed(schedule, time))
        return
    result = await _result(firing, destination, context)
    latest = await conclude(bot.engine, firing, result.error)
    if not latest:
        return
    if result.replies and (result.is_news or not schedule.job.is_quiet):
        is_posted = await _post(firing.schedule, destination, result)
        if not (is_posted or result.error):
            latest = await not_delivered(bot.engine, firing, _REFUSED)
        if isinstance(context, Context):
            await let_people_reply(destination, context, result)
    if latest and latest.paused_at:
        await destination.hand_over(paused(latest))
        bot.dispatch("schedules_changed")


async def _creator(
    bot: BaseBot, guild: discord.Guild, schedule: Schedule
) -> tuple[Destination, Context | str] | None:
    """Their context as it is now, or why they have none. None if there is nowhere to post."""
    channel_id = int(schedule.channel_id)
    # No direct message goes to someone who is no longer served.
    anonymous = Destination(bot, guild.me, channel_id)
    if schedule.user_id is None:
        caller = Caller(
            user_id=f"standup:{channel_id}",
            name="standup",
            guild_id=schedule.guild_id,
            channel_id=schedule.channel_id,
            parent_channel_id=schedule.parent_channel_id,
        )
        return anonymous, await bot.engine.context(caller)
    try:
        return await resumed(bot, schedule.guild_id, schedule.user_id, Posted(channel_id, 0))
    except discord.NotFound as error:
        if error.code != _UNKNOWN_CHANNEL:
            return anonymous, "Nothing was run: its creator has left this server."
        await forget_channel(bot.engine.database, schedule.channel_id)
        bot.dispatch("schedules_changed")
        return None
    except (discord.Forbidden, HiddenChannel):
        return anonymous, "Nothing was run: I cannot see its channel. Give me View Channel there."
    except Denied:
        return anonymous, "Nothing was run: its creator may no longer use me here."


async def _result(firing: Firing, destination: Destination, context: Context | str) -> JobResult:
    schedule = firing.schedule
    if isinstance(context, str):
        return failed(destination, context)
    if firing.is_unfinished and not schedule.job.only_reads:
        # A pipeline is taken up as any other run is.
        return failed(destination, _CUT_OFF) if schedule.job.kind == "prompt" else JobResult()
    # Several of one person's may share a minute, and their number and rate have limits already.
    context = replace(context, limits=without_rate(context.limits))
    return await run_job(destination, context, schedule.job, schedule.period_start(firing.due))


async def _post(schedule: Schedule, destination: Destination, result: JobResult) -> bool:
    """Whether the channel got it. If not, the creator does; a stand-up is tried again instead."""
    replies = headed(schedule, result.replies)
    send = destination.post if schedule.job.kind == "standup" else destination.hand_over
    for reply in replies:
        await send(reply)
    return len(destination.posted) >= len(replies)
