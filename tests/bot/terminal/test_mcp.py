"""`gofer mcp` as a real process, driven by the official client."""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE

import pytest
from mcp import Client, MCPError, StdioServerParameters

from subagents.admin.accounting import usage_report
from subagents.errands import all_errands
from tests.support.model_server import Say
from tests.support.team import until

COMMAND = ["-c", "from bot.terminal.app import main; main()", "mcp"]
LOG = "The deploy failed because the disk was full. " * 40


def connect(**options):
    server = StdioServerParameters(command=sys.executable, args=COMMAND, env=dict(os.environ))
    return Client(server, **options)


async def test_a_client_runs_errands_under_the_same_cache_and_accounting(
    make_repo, light_model, new_context
):
    make_repo("api")
    light_model.will({"summary": "The disk was full."}, Say(delay=600))

    async with connect() as client:
        listed = (await client.list_tools()).tools
        status = await client.call_tool("sub_agent_git_status", {})
        first = await client.call_tool("sub_agent_summarize", {"text": LOG})
        second = await client.call_tool("sub_agent_summarize", {"text": LOG})
        slow = asyncio.create_task(client.call_tool("sub_agent_summarize", {"text": LOG * 2}))
        await until(lambda: len(light_model.requests) == 2)
        slow.cancel()

    assert {tool.name for tool in listed} == {
        "radar",
        "prove",
        *(task.tool_name for task in all_errands().values()),
    }
    assert json.loads(status.content[0].text)["repos"][0]["name"] == "api"
    assert json.loads(first.content[0].text)["summary"] == "The disk was full."
    assert [one.meta["gofer/usage"]["cached"] for one in (first, second)] == [False, True]
    total = (await usage_report(await new_context(), 1, guild_id=None)).total
    assert (total.model_calls, total.failed_calls, total.cache_hits) == (2, 1, 1)


async def test_a_client_gets_no_more_than_the_operator_allows(light_model, set_env, tmp_path):
    (tmp_path / "outside.txt").write_text(LOG)
    set_env(GOFER_DENIED_TOOLS="sub_agent_code_review", GOFER_ASK="sub_agent_explain")
    set_env(GOFER_DAILY_BUDGET=0)
    calls = {
        "Denied": ("sub_agent_code_review", {}),
        "nobody to ask": ("sub_agent_explain", {"text": LOG}),
        "workspace": ("sub_agent_summarize", {"file": "../outside.txt"}),
        "budget": ("sub_agent_summarize", {"text": LOG}),
        "no such argument": ("sub_agent_git_status", {"nonsense": 1}),
    }

    async with connect(mode="legacy") as client:
        assert "sub_agent_code_review" not in {it.name for it in (await client.list_tools()).tools}
        for reason, call in calls.items():
            result = await client.call_tool(*call)
            assert result.is_error
            assert reason in result.content[0].text
        with pytest.raises(MCPError, match="no tool bash"):
            await client.call_tool("bash", {"command": "true"})

    assert not light_model.requests


async def test_only_protocol_is_printed_and_a_signal_ends_it(set_env):
    set_env(GOFER_PROFIL="open")
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    server = await asyncio.create_subprocess_exec(sys.executable, *COMMAND, **pipes)
    server.stdin.write(b'not json\n{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
    while json.loads(await server.stdout.readline())["id"] != 1:
        pass

    server.send_signal(signal.SIGTERM)

    assert await server.stdout.read() == b""
    assert await server.wait() == 0
    assert b"GOFER_PROFILE" in await server.stderr.read()
    server.stdin.close()
