import discord
import pytest

from bot.demo.preview import LivePreview
from bot.demo.simulator import Simulator
from bot.discord.client import Gofer
from subagents.settings import load_settings


@pytest.fixture
async def tab(set_env):
    """A page as the server knows it, with no browser."""
    set_env(GOFER_GUILD_IDS="*", GOFER_ROLE_IDS="*")
    bot = Gofer(load_settings())
    env = Simulator(bot)
    await env.start()
    guild = env.create_guild("Demo")
    admins = guild.create_role("Admin", permissions=discord.Permissions(administrator=True))
    visitor = guild.add_member(env.create_user("you"), roles=[admins])
    channel = guild.create_text_channel("demo")
    await env.settle()
    async with LivePreview(env, channel, visitor, port=0) as preview:
        yield preview._open_page()
    await env.shutdown()
    await bot.engine.aclose()
