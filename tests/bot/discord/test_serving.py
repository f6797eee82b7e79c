"""`gofer run` as a real process, against a loopback server that plays Discord."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
import yaml
from discord.ext import commands

from bot import create_bot
from tests.support.discord_server import BOT_ID, TOKEN
from tests.support.team import until


async def test_it_is_healthy_only_while_connected_and_stops_cleanly(
    discord_server, command, set_env, tmp_path
):
    set_env(DISCORD_TOKEN=TOKEN, GOFER_PROFIL="open")
    assert (await command("health")).code == 1
    bot = await discord_server.start_bot()
    await until((tmp_path / "home/pulse").exists)
    assert (await command("health")).code == 0

    bot.send_signal(signal.SIGTERM)
    _, errors = await bot.communicate()

    assert bot.returncode == 0
    assert {"gitstatus", "help"} <= set(discord_server.commands)
    assert (await command("health")).code == 1
    records = [json.loads(line) for line in errors.splitlines()]
    assert "error" not in {record["level"] for record in records}
    for expected in ("Did you mean GOFER_PROFILE?", f"client_id={BOT_ID}", "Connected as Gofer"):
        assert any(expected in record["message"] for record in records)
    assert TOKEN not in errors.decode()


def test_a_bot_that_hangs_or_was_killed_is_unhealthy(gofer, tmp_path):
    pulse = tmp_path / "home/pulse"
    pulse.parent.mkdir()
    pulse.touch()
    os.utime(pulse, (0, time.time() - 120))

    ran = gofer("health")

    assert ran.code == 1
    assert "last connected 12" in ran.err


async def test_it_opens_as_many_shards_as_discord_asks_for_then_and_later(discord_server, set_env):
    set_env(DISCORD_TOKEN=TOKEN)
    discord_server.shards = 2
    await discord_server.start_bot()
    await until(lambda: len(discord_server.sessions) == 2)
    assert set(discord_server.sessions) == {(0, 2), (1, 2)}

    discord_server.shards = 3
    await discord_server.sessions[0, 2].close(code=4011)

    await until(lambda: len(discord_server.sessions) == 5)
    assert {(0, 3), (1, 3), (2, 3)} < set(discord_server.sessions)


async def test_a_bot_that_never_started_is_an_ordinary_one_and_can_be_closed():
    bot = create_bot()

    await bot.close()

    assert isinstance(bot, commands.Bot)
    assert bot.is_closed()


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({}, "DISCORD_TOKEN is not set"),
        ({"DISCORD_TOKEN": "wrong"}, "Reset the token"),
        ({"DISCORD_TOKEN": TOKEN, "GOFER_MESSAGE_CONTENT": "true"}, "intent is off"),
    ],
)
async def test_a_wrong_setting_gets_one_line_with_the_fix(discord_server, set_env, settings, fix):
    set_env(**settings)
    bot = await discord_server.start_bot()

    _, errors = await bot.communicate()

    assert bot.returncode == 2
    assert fix in errors.decode().splitlines()[-1]
    assert b"Traceback" not in errors


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"DISCORD_TOKEN": "wrong"}, "Reset the token"),
        ({"DISCORD_TOKEN": TOKEN, "GOFER_TEST_TIMEOUT": "soon"}, "GOFER_TEST_TIMEOUT"),
    ],
)
async def test_under_compose_a_wrong_setting_leaves_the_bot_waiting_to_be_stopped(
    discord_server, set_env, tmp_path, settings, fix
):
    compose = yaml.safe_load((Path(__file__).parents[3] / "compose.yaml").read_text())
    options = compose["services"]["gofer"]["command"][1:]
    set_env(**settings)
    bot = await discord_server.start_bot(*options)

    said = await bot.stderr.readuntil(b"until you restart it.")
    assert fix in said.decode()
    assert not (tmp_path / "home/pulse").exists()

    bot.send_signal(signal.SIGTERM)
    await bot.communicate()
    assert bot.returncode == 0
