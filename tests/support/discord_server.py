"""A loopback server that plays Discord's API and gateway, for signing in and connecting."""

import asyncio
import base64
import sys
from asyncio.subprocess import PIPE

import discord
import pytest
from aiohttp import web

from bot.discord.access.application import PERMISSIONS

BOT_ID = "123456789012345678"
TOKEN = base64.b64encode(BOT_ID.encode()).decode() + ".right"
MESSAGE_CONTENT, MESSAGE_CONTENT_FLAG = 1 << 15, 1 << 19
USER = {"id": BOT_ID, "username": "Gofer", "discriminator": "0", "avatar": None}
PROGRAM = """
import sys, discord, yarl
url = sys.argv.pop(1)
discord.http.Route.BASE = url
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"ws{url[4:]}/ws")
async def at_once(*_, **__): ...
discord.Client.before_identify_hook = at_once
from bot.terminal.app import main
main()
"""


class DiscordServer:
    def __init__(self):
        self.application = {
            "id": BOT_ID,
            "name": "Gofer",
            "description": "",
            "icon": None,
            "flags": 0,
            "bot_public": True,
            "bot_require_code_grant": False,
            "verify_key": "",
            "owner": USER | {"id": "7"},
        }
        self.guilds = [{"id": "10", "name": "Team", "permissions": str(PERMISSIONS.value)}]
        # The servers that the application's owner is in, and the permissions that they have there.
        self.owners_guilds = {"10"}
        self.owners_permissions = discord.Permissions(manage_guild=True)
        self.shards = 1
        self.commands = []
        # The open connections that have identified, by (shard, number of shards).
        self.sessions = {}

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/ws", self._gateway)
        app.router.add_route("*", "/{path:.*}", self._rest)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._bots = []
        return self

    async def __aexit__(self, *_):
        for bot in self._bots:
            if bot.returncode is None:
                bot.kill()
                await bot.communicate()
        await self._runner.cleanup()

    async def start_bot(self, *options):
        """`gofer run`, as a process of its own."""
        command = (sys.executable, "-c", PROGRAM, self.url, "run", *options)
        self._bots.append(await asyncio.create_subprocess_exec(*command, stderr=PIPE))
        return self._bots[-1]

    async def _rest(self, request):
        limit = {"total": 9, "remaining": 9, "reset_after": 0, "max_concurrency": 1}
        gateway = {"url": f"ws://{request.host}/ws", "shards": self.shards}
        owner = {"user": self.application["owner"], "roles": ["20"], "flags": 0}
        answers = {
            "/users/@me": USER,
            "/users/@me/guilds": self.guilds,
            "/oauth2/applications/@me": self.application,
            "/gateway/bot": gateway | {"session_start_limit": limit},
            **{f"/guilds/{one['id']}": self._guild(one) for one in self.guilds},
            **{f"/guilds/{id}/members/7": owner for id in self.owners_guilds},
        }
        if request.headers["Authorization"] != f"Bot {TOKEN}":
            status, body = 401, {"message": "401: Unauthorized", "code": 0}
        elif request.method == "PUT":
            self.commands = [command["name"] for command in await request.json()]
            status, body = 200, []
        elif request.path in answers:
            status, body = 200, answers[request.path]
        else:
            status, body = 404, {"message": "404: Not Found", "code": 0}
        response = web.json_response(body, status=status)
        response.headers["Content-Type"] = "application/json"  # discord.py takes no charset.
        return response

    def _guild(self, listed):
        roles = [
            {"id": listed["id"], "name": "@everyone", "permissions": "0"},
            {"id": "20", "name": "Theirs", "permissions": str(self.owners_permissions.value)},
        ]
        return {"id": listed["id"], "name": listed["name"], "owner_id": "8", "roles": roles}

    async def _gateway(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 45000}})
        async for frame in socket:
            message = frame.json()
            if message["op"] == 1:
                await socket.send_json({"op": 11})
            elif message["op"] == 2:
                await self._identify(socket, message["d"])
        return socket

    async def _identify(self, socket, asked):
        shard = tuple(asked.get("shard", (0, 1)))
        if asked["intents"] & MESSAGE_CONTENT and not self.application["flags"]:
            await socket.close(code=4014)
        elif shard[1] < self.shards:
            await socket.close(code=4011)
        else:
            ready = {"user": USER, "guilds": [], "session_id": "1", "shard": shard}
            ready |= {"resume_gateway_url": f"ws{self.url[4:]}/ws", "application": self.application}
            await socket.send_json({"op": 0, "t": "READY", "s": 1, "d": ready})
            self.sessions[shard] = socket


@pytest.fixture
async def discord_server(monkeypatch):
    """This process's discord.py is pointed at it too."""
    async with DiscordServer() as server:
        monkeypatch.setattr("discord.http.Route.BASE", server.url)
        yield server


@pytest.fixture
def command(gofer, discord_server):
    """Runs a command line while the loopback Discord answers."""
    return lambda *arguments, **options: asyncio.to_thread(gofer, *arguments, **options)
