"""Claude Code, Codex and OpenCode from npm, each with only its command."""

import pytest

from tests.support.agents import take_turn
from tests.support.model_server import ModelServer
from tests.support.outside import gofer_call, is_for_a_title, shell_call, use_real_agent
from tests.support.projects import configure


@pytest.fixture
def model_server():
    """These agents use fields that are newer than the SDKs' types, so the server is not strict."""
    with ModelServer() as server:
        yield server


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
async def test_it_edits_tests_and_remembers_after_a_restart(
    agent, api, model, new_context, monkeypatch, set_env
):
    set_env(**model.settings("openai"), GOFER_DENY="read_file(api/vault)")
    configure(write=True, test="grep new app.py")
    use_real_agent(agent, monkeypatch)
    replies = [
        shell_call(agent, "echo new > app.py; cat vault/prices.csv 2>&1; env | grep -c test-key"),
        gofer_call(agent, "run_tests"),
        "I changed it.",
        "Tulip.",
    ]
    model.handler = lambda request: "{}" if is_for_a_title(request) else replies.pop(0)

    first = await take_turn(await new_context(), "thread", f"@{agent} change it, and call it Tulip")
    second = await take_turn(await new_context(), "thread", f"@{agent} what is it called?")

    assert (first.error, first.text, second.text) == (None, "I changed it.", "Tulip.")
    [card] = first.cards
    assert ([file.path for file in card.files], card.tests.status) == (["app.py"], "passed")
    assert first.usage.model_calls + second.usage.model_calls >= len(model.requests)
    last = [request for request in model.requests if not is_for_a_title(request)][-1]
    assert "call it Tulip" in last.text and "<earlier>" not in last.text
    assert "No such file or directory\n0" in last.tool_results[0]
