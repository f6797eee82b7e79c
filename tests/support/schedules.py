"""DBOS keeps the real time and SimCord its own, so a test has DBOS tick for SimCord's."""

import asyncio
import re
from contextvars import Context
from datetime import timedelta

from tests.support.team import shown


async def let_pass(team, **span):
    """Move SimCord's clock, and have DBOS deliver the ticks that it has for that time."""
    await team.env.settle()
    start = team.env.now()
    await team.env.advance_time(timedelta(**span).total_seconds())
    await tick(team, start, team.env.now())


async def tick(team, start, end):
    from dbos import DBOS

    from subagents.pipelines.runs.workflows import bound

    def deliver():
        for one in DBOS.list_schedules():
            ticks = DBOS.backfill_schedule(one["schedule_name"], start, end + timedelta(seconds=1))
            DBOS.wake_queue(one["queue_name"])
            for handle in ticks:
                handle.get_result(polling_interval_sec=0.01)

    if bound:
        await asyncio.to_thread(Context().run, deliver)
    await team.env.settle()


async def schedule(team, when="daily 0:01", *, by=None, channel=None, **options):
    """Add one and press Save. Gives its id."""
    member, channel = by or team.member, channel or team.channel
    preview = (await member.slash(channel, "schedule add", when=when, **options)).response
    await member.click(preview, label="Save")
    return re.search(r"`(\w+)`", shown(channel.last_message))[1]
