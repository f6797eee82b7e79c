"""A bot that is asked for a pull request, and is killed just `before` or `after` it posts it."""

import asyncio
import os
import signal
import sys

from subagents.forges.rest import RestForge
from tests.support.chat import mention
from tests.support.team import running_team


async def main(when):
    post = RestForge._post_pull

    async def die(*arguments, **fields):
        if when == "after":
            await post(*arguments, **fields)
        os.kill(os.getpid(), signal.SIGKILL)

    RestForge._post_pull = die
    async with running_team() as team:
        await mention(team, "fix it and open a pull request")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
