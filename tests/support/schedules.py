"""Adding schedules in a simulated server, and letting their times come."""

import re
from datetime import timedelta

from tests.support.team import shown


async def let_pass(team, **span):
    """Move SimCord's clock, which the bot's rounds go by."""
    await team.env.settle()
    await team.env.advance_time(timedelta(**span).total_seconds())


async def schedule(team, when="daily 0:01", *, by=None, channel=None, **options):
    """Add one and press Save. Gives its id."""
    member, channel = by or team.member, channel or team.channel
    preview = (await member.slash(channel, "schedule add", when=when, **options)).response
    await member.click(preview, label="Save")
    return re.search(r"`(\w+)`", shown(channel.last_message))[1]
