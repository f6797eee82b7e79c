"""Asking for a feature through each interface, and watching what happens meanwhile."""

import asyncio
import json
import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from subagents.core.caller import Caller
from tests.benchmarks.diffs import GOFER, MEASURED
from tests.support.chat import from_bot
from tests.support.team import shown
from tests.support.tools import Person, run_with

POLL_SECONDS = 0.005


@dataclass
class Wait:
    """One answer, and how it came."""

    text: str = ""
    seconds: float = 0
    # When the first sign of life was shown. It is None where nobody watches.
    first_sign: float | None = None
    # The longest that the bot's event loop was held.
    stall: float | None = None
    megabytes: float | None = None


class Stopwatch:
    def __init__(self):
        self._started = time.perf_counter()
        self.first_sign = None

    @property
    def seconds(self):
        return time.perf_counter() - self._started

    def note_sign(self):
        self.first_sign = self.first_sign or self.seconds

    def stop(self, text, **more):
        self.note_sign()
        return Wait(text, self.seconds, self.first_sign, **more)


class Interfaces:
    """Each method asks for a feature and returns a `Wait`, or None if the interface lacks it."""

    def __init__(self, project, team, mcp_client, mcp_tools, terminal_env):
        self.project = project
        self.team = team
        self.mcp_client = mcp_client
        self.mcp_tools = mcp_tools
        self.terminal_env = terminal_env

    def all(self):
        return {
            "Discord": self.discord,
            "cold": self.cold,
            "warm": self.warm,
            "MCP": self.mcp,
            "tool": self.tool,
            "pipeline": self.pipeline,
        }

    async def cold(self, feature):
        if not feature.terminal:
            return None
        wait = await self._run([sys.executable, "-c", MEASURED, *feature.terminal], feature, False)
        wait.megabytes = int(re.search(r"VmHWM:\s*(\d+)", wait.text)[1]) / 1000
        wait.text = wait.text.rpartition("Name:\t")[0]
        return wait

    async def warm(self, feature):
        return feature.terminal and await self._run([GOFER, *feature.terminal], feature, True)

    async def pipeline(self, feature):
        if not feature.pipeline:
            return None
        errand, prompt = feature.pipeline
        doer = {"errand": errand} if errand else {"worker": "scout"}
        task = {"name": "only", "prompt": prompt, **doer}
        file = self.project.checkout.path.with_name("one.yaml")
        workers = {"scout": {"type": "explore"}}
        file.write_text(json.dumps({"name": "one", "workers": workers, "tasks": [task]}))
        return await self._run([GOFER, "pipeline", "run", file], feature, True)

    async def _run(self, command, feature, is_warm):
        """Run a command with its output on a terminal, and with nothing on its standard input."""
        checkout = self.project.checkout
        if feature.has_edit:
            checkout.write({"step.txt": os.urandom(4).hex()})
        env = self.terminal_env | {"GOFER_WARM": str(is_warm)}
        if feature.before:
            options = {"cwd": checkout.path, "env": env, "input": b"", "capture_output": True}
            await asyncio.to_thread(subprocess.run, [GOFER, *feature.before], **options)
        ours, theirs = pty.openpty()
        stopwatch = Stopwatch()
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=checkout.path,
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        output = await asyncio.to_thread(_read_terminal, ours, stopwatch)
        await process.wait()
        wait = stopwatch.stop(output)
        checkout.git("clean", "-fq")
        return wait

    async def mcp(self, feature):
        if not feature.tool or feature.tool[0] not in self.mcp_tools:
            return None
        stopwatch = Stopwatch()

        async def note_progress(*_):
            stopwatch.note_sign()

        result = await self.mcp_client.call_tool(*feature.tool, progress_callback=note_progress)
        return stopwatch.stop(result.content[0].text)

    async def tool(self, feature):
        if not feature.tool:
            return None
        name, arguments = feature.tool
        caller = Caller(user_id="1", name="member", guild_id=str(self.team.guild.id))

        async def call():
            context = await self.team.bot.engine.context(caller)
            async with run_with(context, feature.name, approver=Person()) as agent:
                if feature.has_edit:
                    await agent.ok("write_file", path=f"api/{os.urandom(4).hex()}", content="")
                return (await agent.call(name, **arguments)).text

        stopwatch = Stopwatch()
        text, stall = await _with_longest_stall(call())
        return Wait(text, stopwatch.seconds, stall=stall)

    async def discord(self, feature):
        if not feature.discord:
            return None
        command, options = feature.discord
        team = self.team
        # A channel of its own gives each question a new conversation.
        channel = team.guild.create_text_channel(os.urandom(4).hex())
        await team.env.settle()
        has_returned = asyncio.Event()

        async def note_return(*_):
            has_returned.set()

        async def ask():
            with team.without_waiting():
                await team.member.slash(channel, command, **options)
            while not has_returned.is_set() or team.bot.background.jobs.jobs:
                await asyncio.sleep(POLL_SECONDS)
                if not stopwatch.first_sign and _shown_in(team, channel).strip():
                    stopwatch.note_sign()

        team.bot.add_listener(note_return, "on_app_command_completion")
        stopwatch = Stopwatch()
        _, stall = await _with_longest_stall(ask())
        wait = stopwatch.stop(_shown_in(team, channel), stall=stall)
        team.bot.remove_listener(note_return, "on_app_command_completion")
        return wait


def _shown_in(team, channel):
    places = [channel, *channel.threads]
    messages = [message for place in places for message in from_bot(team, place, team.member)]
    return "\n".join(map(shown, messages))


def _read_terminal(descriptor, stopwatch):
    output = b""
    with suppress(OSError):  # On Linux, this is how a terminal ends.
        while chunk := os.read(descriptor, 65_536):
            stopwatch.note_sign()
            output += chunk
    os.close(descriptor)
    return output.decode(errors="replace")


async def _with_longest_stall(work):
    """Return the result of `work`, and the longest that the event loop was held meanwhile."""
    task = asyncio.create_task(work)
    stall = 0
    while not task.done():
        before = time.perf_counter()
        await asyncio.wait([task], timeout=POLL_SECONDS)
        stall = max(stall, time.perf_counter() - before - POLL_SECONDS)
    return task.result(), stall
