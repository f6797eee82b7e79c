"""What someone sees while a slow command has no answer yet."""

import pytest

from tests.bot.terminal.test_mcp import LOG, connect
from tests.support.chat import Held, appears, from_bot
from tests.support.terminal import on_a_terminal

SUMMARY = {"summary": "The disk was full."}


@pytest.fixture
def held(light_model):
    light_model.handler = Held(SUMMARY)
    return light_model.handler


async def test_in_discord_the_answer_takes_the_place_of_the_progress(held, team):
    with team.without_waiting():
        await team.member.slash(team.channel, "summarize", text=LOG)
    await appears(team, "🔄 Asking gpt-4o-mini…")

    held.release()

    await appears(team, "The disk was full.")
    await team.env.settle()
    [message] = from_bot(team)
    assert "Asking" not in message.content


def test_a_terminal_shows_a_line_and_erases_it(held, tmp_path, set_env):
    (tmp_path / "build.log").write_text(LOG)
    set_env(GOFER_WARM="false", TERM="xterm")

    with on_a_terminal("summarize", tmp_path / "build.log") as terminal:
        terminal.expect("Asking gpt-4o-mini...")
        held.release()
        terminal.expect("\r\x1b[K")
        terminal.expect("The disk was full.")


async def test_an_mcp_client_that_asks_is_told(held):
    told = []

    async def note(_done, _total, message):
        told.append(message)
        if message.startswith("Asking"):
            held.release()

    async with connect() as client:
        result = await client.call_tool(
            "sub_agent_summarize", {"text": LOG}, progress_callback=note
        )

    assert "Asking gpt-4o-mini" in told
    assert "The disk was full." in result.content[0].text
