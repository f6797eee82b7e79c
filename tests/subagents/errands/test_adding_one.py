"""A seventh errand is one file."""

import json
import sys
from types import SimpleNamespace
from unittest.mock import AsyncMock

import mcp_types
import pytest

from bot.terminal.mcp import served_tools
from subagents import errands
from subagents.settings import load_settings
from tests.support.agents import take_turn
from tests.support.model_server import Say
from tests.support.pipelines import write

ERRAND = """
from dataclasses import dataclass

from subagents.errands import Errand


@dataclass(frozen=True)
class Text:
    text: str


async def count_words(context, request):
    return {{"words": len(request.text.split())}}


ERRAND = Errand(
    name="count_words",
    description="Count the words of a text.",
    request=Text,
    from_text=Text,
    function=count_words,
    {declared}
)
"""
PIPELINE = "name: one\ntasks: [{name: count, errand: count_words, prompt: one two three}]\n"
CALL = ("sub_agent_count_words", {"text": "one two three"})


@pytest.fixture
def add_errand(tmp_path):
    (folder := tmp_path / "errands").mkdir()
    errands.__path__.append(str(folder))
    yield lambda declared='effect="reads"': (folder / "count_words.py").write_text(
        ERRAND.format(declared=declared)
    )
    errands.__path__.remove(str(folder))
    sys.modules.pop("subagents.errands.count_words", None)


async def test_an_agent_calls_it(add_errand, model, new_context):
    add_errand()
    model.will(Say(calls=[CALL]), "Three.")

    await take_turn(await new_context(), "thread", "How many words?")

    assert model.requests[1].tool_results == ['{"words":3}']


async def test_an_mcp_client_calls_it(add_errand, new_context):
    add_errand()
    server = served_tools((await new_context()).engine)

    listed = {tool.name: tool for tool in (await server.list_tools()).tools}
    call = mcp_types.CallToolRequestParams(name=CALL[0], arguments=CALL[1])
    [answer] = (await server.call_tool(SimpleNamespace(session=AsyncMock()), call)).content

    assert listed[CALL[0]].annotations.read_only_hint
    assert json.loads(answer.text) == {"words": 3}


def test_a_pipeline_runs_it(add_errand, model, gofer):
    add_errand()
    write({"one.yaml": PIPELINE})

    [task] = gofer("pipeline", "run", "one.yaml", "--json").json["tasks"]

    assert (task["status"], task["result"]) == ("completed", "words: 3")


def test_a_rule_may_name_it(add_errand):
    add_errand()

    assert load_settings(deny=CALL[0]).deny == (CALL[0],)


def test_without_an_effect_the_locked_profile_refuses_it(add_errand, model, gofer):
    add_errand(declared="")
    write({"one.yaml": PIPELINE})
    model.will("Hello.")

    [task] = gofer("pipeline", "run", "one.yaml", "--profile", "locked", "--json").json["tasks"]
    gofer("--task", "Say hello.", "--profile", "locked")

    assert task["status"] == "error" and "view only" in task["error"]
    assert "sub_agent_explain" in model.requests[0].offered
    assert CALL[0] not in model.requests[0].offered
