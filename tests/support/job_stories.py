"""How each kind of job begins, for `killing`. The steps count from the call of `count_steps`."""

import os

from subagents import Caller
from subagents.team.alerts.subscriptions import subscribe
from tests.support.chat import all_done, appears, mention
from tests.support.mirrors import mirror_of
from tests.support.schedules import let_pass, schedule
from tests.support.team import until


async def turn(team, count_steps):
    count_steps()
    await mention(team, "explain it at length")


async def approved_pull_request(team, count_steps):
    await mirror_of(team.bot.engine, os.environ["STORY_REMOTE"])
    with team.without_waiting():
        await mention(team, "fix it and open a pull request")
        request = await appears(team, "Approval needed")
        [job] = team.bot.background.jobs.stoppable()
        await until(lambda: job.report.open_requests)
        await job.save()
        count_steps()
        await team.member.click(request, label="Allow")
        await all_done(team)


async def pipeline(team, count_steps):
    count_steps()
    await team.slash("pipeline run", pipeline="nightly")


async def search(team, count_steps):
    count_steps()
    await team.slash("bisect", good="HEAD~2")


async def run_of_tests(team, count_steps):
    count_steps()
    await team.slash("test")


async def scheduled_prompt(team, count_steps):
    await schedule(team, text="What is new?")
    count_steps()
    await let_pass(team, minutes=1)


async def scheduled_errand(team, count_steps):
    await schedule(team, what="gitstatus")
    count_steps()
    await let_pass(team, minutes=1)


async def alert(team, count_steps):
    member = Caller(
        user_id=str(team.member.id),
        name="member",
        guild_id=str(team.guild.id),
        channel_id=str(team.channel.id),
    )
    await subscribe(await team.bot.engine.context(member), "radar", None, team.env.now())
    count_steps()
    await team.make_round("conflicts")


async def seeing_through(team):
    await mirror_of(team.bot.engine, os.environ["STORY_REMOTE"])
    with team.without_waiting():
        await mention(team, "round refunds up")
        await team.member.click(await appears(team, "Approval needed"), label="Allow")
        card = await appears(team, "Opened.")
        await all_done(team)
        await team.member.click(card, label="See it through")
        await team.member.click(await appears(team, "It never merges"), label="Allow")
        await until(lambda: False)
