"""`gofer run` as a real process, against a loopback server that plays Discord."""

import asyncio
import signal
import sys
from asyncio.subprocess import PIPE

import pytest
from aiohttp import web

USER = {"id": "1", "username": "Gofer", "discriminator": "0", "avatar": None}
APPLICATION = {"id": "1", "name": "Gofer", "description": "", "icon": None, "owner": USER}
APPLICATION |= {"bot_public": True, "bot_require_code_grant": False, "verify_key": ""}
PROGRAM = """
import sys, discord, yarl
discord.http.Route.BASE = sys.argv[1]
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"ws{sys.argv[1][4:]}/ws")
sys.argv[1:] = ["run"]
from bot.terminal.app import main
main()
"""
MESSAGE_CONTENT = 1 << 15


class Discord:
    def __init__(self):
        self.commands = []
        self.identified = asyncio.Event()

    async def rest(self, request):
        status, body = 200, {"/users/@me": USER, "/oauth2/applications/@me": APPLICATION}
        body["/gateway/bot"] = {
            "url": f"ws://{request.host}/ws",
            "shards": 1,
            "session_start_limit": {
                "total": 9,
                "remaining": 9,
                "reset_after": 0,
                "max_concurrency": 1,
            },
        }
        body = body.get(request.path, [])
        if request.headers["Authorization"] != "Bot right":
            status, body = 401, {"message": "401: Unauthorized", "code": 0}
        elif request.method == "PUT":
            self.commands = [command["name"] for command in await request.json()]
        response = web.json_response(body, status=status)
        response.headers["Content-Type"] = "application/json"  # discord.py takes no charset.
        return response

    async def gateway(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 45000}})
        async for frame in socket:
            message = frame.json()
            if message["op"] == 2 and message["d"]["intents"] & MESSAGE_CONTENT:
                await socket.close(code=4014)
            elif message["op"] == 2:
                self.identified.set()
        return socket

    async def start_bot(self):
        command = (sys.executable, "-c", PROGRAM, self.url)
        return await asyncio.create_subprocess_exec(*command, stderr=PIPE)


@pytest.fixture
async def discord():
    played, app = Discord(), web.Application()
    app.router.add_get("/ws", played.gateway)
    app.router.add_route("*", "/{path:.*}", played.rest)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    played.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield played
    await runner.cleanup()


async def test_it_registers_its_commands_and_stops_cleanly_on_sigterm(discord, set_env):
    set_env(DISCORD_TOKEN="right")
    bot = await discord.start_bot()
    await discord.identified.wait()

    bot.send_signal(signal.SIGTERM)
    _, errors = await bot.communicate()

    assert {"gitstatus", "help"} <= set(discord.commands)
    assert bot.returncode == 0
    assert b"Traceback" not in errors
    assert b"Unclosed" not in errors


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({}, "DISCORD_TOKEN is not set"),
        ({"DISCORD_TOKEN": "wrong"}, "reset the token"),
        ({"DISCORD_TOKEN": "right", "GOFER_MESSAGE_CONTENT": "true"}, "intent is off"),
    ],
)
async def test_a_wrong_setting_gets_one_sentence_with_the_fix(discord, set_env, settings, fix):
    set_env(**settings)
    bot = await discord.start_bot()

    _, errors = await bot.communicate()

    assert bot.returncode == 2
    assert fix in errors.decode().splitlines()[-1]
    assert b"Traceback" not in errors
