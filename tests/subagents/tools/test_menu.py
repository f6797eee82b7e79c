"""A request describes only the tools that can work here, and the rare ones on demand."""

import json

import pytest

from subagents.runner.window import AGENT_OVERHEAD_TOKENS
from tests.support.agents import call, take_turn

pytestmark = pytest.mark.usefixtures("sandbox")


@pytest.fixture
def everything(tmp_path, make_repo, set_env):
    """A repository with tests, on a forge."""
    repo = make_repo("api", {"a.txt": "one\n", "AGENTS.md": "Keep the code plain.\n" * 200})
    repo.git("remote", "add", "origin", "http://127.0.0.1:9/acme/api.git")
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/gofer.toml").write_text('[repos.api]\nsetup = "true"\ntest = "true"\n')
    set_env(GOFER_FORGES="http://127.0.0.1:9=gitea")


async def test_little_is_sent_before_the_first_word(model, everything, new_context):
    model.will("Hello.")

    await take_turn(await new_context(), "t", "hi")

    [request] = model.requests
    assert {"run_tests", "open_pull_request", "edit_file"} <= set(request.tools)
    assert {"bisect", "comment", "git_blame"} <= set(request.offered) - set(request.tools)
    # Real tokenizers take about four characters of this text for a token.
    sent = json.dumps(request.body["tools"], separators=(",", ":")) + request.text
    assert len(sent) / 4 <= AGENT_OVERHEAD_TOKENS


async def test_what_cannot_work_is_not_offered_but_says_why(model, make_repo, set_env, new_context):
    make_repo("api")
    set_env(GOFER_FORGES="http://127.0.0.1:9=gitea")
    model.will(call("run_tests"), "There are none.")

    await take_turn(await new_context(), "t", "test it")

    useless = {"run_tests", "bisect", "read_issue", "open_pull_request", "read_channel"}
    assert useless.isdisjoint(model.requests[0].offered)
    assert "api has no test command" in model.requests[1].tool_results[0]


async def test_a_loaded_tool_stays_for_the_conversation(each_model, everything, new_context):
    each_model.will(call("load_tools", names=["git_blame"]), "Loaded.", "Still.")
    context = await new_context()

    await take_turn(context, "t", "who wrote it?")
    await take_turn(context, "t", "well?")

    assert ["git_blame" in request.tools for request in each_model.requests] == [False, True, True]


async def test_a_call_of_a_tool_on_demand_just_works(each_model, everything, new_context):
    each_model.will(call("git_blame", path="api/a.txt"), "You did.")

    answer = await take_turn(await new_context(), "t", "who wrote it?")

    assert not answer.failing and "git_blame" in each_model.requests[1].tools


async def test_a_denied_tool_cannot_be_loaded(model, everything, set_env, new_context):
    set_env(GOFER_DENIED_TOOLS="git_blame")
    model.will(call("load_tools", names=["git_blame"]), "I cannot.")

    await take_turn(await new_context(), "t", "who wrote it?")

    assert "git_blame" not in model.requests[1].offered
    assert "must be a list of some of these" in model.requests[1].tool_results[0]
