"""Every way out goes through the proxy that the environment names, or says that it cannot."""

import asyncio
import os
import socket

import pytest
from yarl import URL

from bot import create_bot
from bot.discord.access.application import signed_in
from subagents.base.errors import GoferError
from subagents.doctor import check_github
from tests.subagents.runner.test_runner import FINE, ask
from tests.support.discord_server import TOKEN
from tests.support.mirrors import mirror_of
from tests.support.proxy import proxy_to
from tests.support.team import until

each_proxy = pytest.mark.parametrize(
    "setting", ["ALL_PROXY=socks5://", "all_proxy=socks://", "ALL_PROXY=http://", "ALL_PROXY="]
)


@pytest.fixture
def through(set_env, monkeypatch):
    def apply(setting, address):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        variable, _, scheme = setting.partition("=")
        set_env(**{variable: scheme + address})

    return apply


@pytest.fixture
def dead_end():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"name:hunter2@127.0.0.1:{unheard.getsockname()[1]}"


@each_proxy
async def test_models(each_model, new_context, set_env, through, setting):
    set_env(ANTHROPIC_BASE_URL="http://model.invalid")
    if "OPENAI_API_KEY" in os.environ:
        set_env(OPENAI_BASE_URL="http://model.invalid/v1")
    each_model.will(FINE)
    async with proxy_to(URL(each_model.url).port) as (address, asked):
        through(setting, address)

        assert ((await ask(await new_context()))[0], asked) == ("fine", ["model.invalid"])


@pytest.mark.parametrize("setting", ["HTTPS_PROXY=http://", "ALL_PROXY=socks://"])
async def test_the_forges_api_and_its_git(forge, new_context, through, setting):
    forge.host("acme/api")
    async with proxy_to(URL(forge.url).port) as (address, asked):
        through(setting, address)
        engine = (await new_context()).engine

        assert ((await check_github(engine)).status, len(asked)) == ("ok", 1)
        await mirror_of(engine, "acme/api")
        assert len(asked) > 1


@each_proxy
async def test_discord(discord_server, through, setting):
    async with proxy_to(URL(discord_server.url).port) as (address, asked), create_bot() as bot:
        through(setting, address)
        await bot.login(TOKEN)
        connection = asyncio.create_task(bot.connect())
        await until(lambda: discord_server.sessions)
        await bot.close()
        await connection

    assert asked


@pytest.mark.parametrize("scheme", ["socks5://", "http://", "ftp://"])
async def test_a_proxy_that_fails_is_named_without_its_password(
    model, forge, discord_server, new_context, through, dead_end, scheme
):
    through(f"ALL_PROXY={scheme}", dead_end)
    context = await new_context()
    client = await context.engine.forges.github("acme")

    async def sign_in():
        async with signed_in(TOKEN):
            pass

    for way_out in (
        lambda: ask(context),
        lambda: client.get_one("/user/repos", len),
        lambda: mirror_of(context.engine, "acme/api"),
        sign_in,
    ):
        with pytest.raises(GoferError, match="ALL_PROXY") as raised:
            await way_out()
        assert "hunter2" not in str(raised.value)


async def test_no_proxy_goes_around_it(model, new_context, set_env, through):
    through("ALL_PROXY=", "ftp://nonsense")
    set_env(NO_PROXY="localhost,127.0.0.1")
    model.will(FINE)

    assert (await ask(await new_context()))[0] == "fine"
