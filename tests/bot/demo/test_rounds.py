import asyncio

import discord

from bot.demo.simulator import Simulator
from bot.discord.client import Gofer
from subagents.jobs.rounds import Rounds
from subagents.settings import load_settings
from tests.support.clones import posts
from tests.support.mirrors import mirror_of
from tests.support.team import shown, until


async def test_the_demo_posts_an_alert_while_its_visitor_does_nothing(on_github, set_env):
    set_env(GOFER_GUILD_IDS="*", GOFER_MIRROR_FETCH_SECONDS=1)
    on_github.status("main", "unit", "success")
    bot = Gofer(load_settings())
    await mirror_of(bot.engine, on_github.url)
    env = Simulator(bot)
    await env.start()
    try:
        guild = env.create_guild("Demo")
        admins = guild.create_role("Admin", permissions=discord.Permissions(administrator=True))
        visitor = guild.add_member(env.create_user("you"), roles=[admins])
        channel = guild.create_text_channel("demo")
        await asyncio.sleep(0.1)
        await visitor.slash(channel, "watch on")
        await until(lambda: "I post here when" in shown(channel.last_message))

        on_github.status("main", "unit", "failure", "It broke")

        [alert] = await until(lambda: posts(channel))
        assert "**api main** is red" in shown(alert)
    finally:
        await env.shutdown()
        await bot.engine.aclose()


async def test_the_demo_pauses_between_two_rounds(monkeypatch):
    made = []

    async def note(rounds, name):
        made.append(name)

    monkeypatch.setattr(Rounds, "make", note)
    bot = Gofer(load_settings())
    env = Simulator(bot)
    await env.start()
    try:
        await until(lambda: "checkouts" in made)
        await asyncio.sleep(0.1)
        assert made.count("checkouts") == 1
    finally:
        await env.shutdown()
        await bot.engine.aclose()
