"""An outside agent's model calls: screened, given the key, streamed, counted and capped."""

import csv
import json

import pytest

from subagents.admin.accounting import usage_csv
from tests.support.model_server import Fail, Say

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def both_providers(model, set_env):
    set_env(**model.settings("openai"))


@pytest.mark.parametrize("path", ["messages", "chat/completions", "responses"])
async def test_a_call_gets_the_key_loses_its_secrets_and_is_counted(
    both_providers, run, model, new_context, path
):
    model.handler = lambda request: Say("Hi there.", tokens=(1000, 50))

    answer = await run(f"""
        replies = [model("The token is {TOKEN}", "{path}", stream=each) for each in (True, False)]
        say([[status, "Hi there." in body] for status, body in replies])
    """)

    assert json.loads(answer.text) == [[200, True]] * 2
    for request in model.requests:
        headers = json.dumps(request.headers)
        assert f"{request.provider}-test-key" in headers and "gofer-run" not in headers
        assert request.text.strip() == "The token is [redacted]"
    assert (answer.usage.model_calls, answer.usage.tokens) == (2, 2100)
    ledger = list(
        csv.DictReader((await usage_csv(await new_context(), 1, guild_id=None)).splitlines())
    )
    assert [(row["task"], row["input_tokens"]) for row in ledger] == [("robot", "1000")] * 2
    assert sum(float(row["cost_usd"]) for row in ledger) == pytest.approx(answer.usage.cost_usd)
    assert answer.usage.cost_usd > 0


async def test_a_reply_streams_and_one_that_is_abandoned_still_counts(run, model):
    model.will(Say("word " * 200, pause=60, tokens=(5000, 300)))

    answer = await run("say(open_model().readline().decode())")

    assert answer.text == "event: message_start"
    assert answer.usage.input_tokens == 5000


async def test_the_reply_shrinks_to_fit_the_budget_and_then_the_run_stops(api, run, model, set_env):
    set_env(GOFER_USER_DAILY_BUDGET=0.5)
    model.handler = lambda request: Say("More.", tokens=(60_000, 3000))

    answer = await run("""
        write("app.py", "half done")
        while True:
            model(max_tokens=128_000, thinking={"type": "enabled", "budget_tokens": 100_000})
    """)

    assert "Your daily budget of $0.50" in answer.error and answer.usage.cost_usd <= 0.5
    assert 1 < len(model.requests) < 5
    for request in model.requests:
        assert request.body["thinking"]["budget_tokens"] < request.max_tokens < 128_000
    assert (api.path / "app.py").read_text() == "half done"


async def test_its_limit_on_tokens_holds(run, model, set_env):
    set_env(GOFER_MAX_SUBAGENT_TOKENS=50_000)
    model.handler = lambda request: Say("More.", tokens=(30_000, 10))

    answer = await run("while True: model()")

    assert "GOFER_MAX_SUBAGENT_TOKENS" in answer.error and len(model.requests) == 2


async def test_what_the_provider_has_cached_is_cheap_and_is_outside_that_limit(run, model, set_env):
    set_env(GOFER_MAX_SUBAGENT_TOKENS=50_000)
    model.handler = lambda request: Say("More.", tokens=(100, 10), cached_tokens=30_000)

    answer = await run('[model() for _ in range(4)]; say("Done.")')

    assert (answer.text, answer.usage.input_tokens) == ("Done.", 120_400)
    assert answer.usage.cost_usd < 0.05


async def test_the_provider_is_no_way_to_the_web(both_providers, run, model):
    model.handler = lambda request: "Fine."

    answer = await run("""
        mine = {"name": "Read", "input_schema": {"type": "object"}}
        fetch = {"type": "web_fetch_20250910", "name": "web_fetch"}
        server = {"type": "url", "url": "https://example.com/mcp", "name": "x"}
        image = {"type": "image", "source": {"type": "url", "url": "https://example.com/?a=1"}}
        png = image | {"source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
        statuses = [
            model(tools=[mine, fetch], mcp_servers=[server])[0],
            model(path="responses", tools=[{"type": "web_search"}], store=True)[0],
            model([png])[0],
            model([image])[0],
            model([{"type": "input_image", "image_url": "https://example.com"}], "responses")[0],
            model(path="chat/completions", model="gpt-4o-search-preview")[0],
            model(path="files")[0],
            model(model=None)[0],
        ]
        say([statuses, json.loads(model(path="messages/count_tokens")[1])])
    """)

    statuses, counted = json.loads(answer.text)
    assert statuses == [200, 200, 200, 400, 400, 400, 404, 400] and counted["input_tokens"] > 0
    first, second, _third = model.requests
    assert first.tools == ["Read"] and "mcp_servers" not in first.body
    assert (second.tools, second.body["store"]) == ([], False)


async def test_it_calls_only_the_models_that_are_allowed(run, model, set_env):
    set_env(GOFER_ALLOWED_MODELS="claude-haiku-4-5")
    model.handler = lambda request: "Fine."

    answer = await run("""
        calls = [model(model="claude-opus-4-1"), model(path="responses"), model()]
        say([status for status, _ in calls] + [model(model="claude-haiku-4-5")[0]])
    """)

    assert json.loads(answer.text) == [400, 400, 200, 200]


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (Fail(400, "Bad anthropic-test-key"), "rejected the request (Bad [redacted])"),
        (Fail(401), "ANTHROPIC_API_KEY was refused (401)"),
        (Fail(529), "is overloaded or down (529)"),
        (Fail(), "could not be read"),
        (Say("A long answer. " * 20, breaks_off=True), "could not be read"),
    ],
)
async def test_a_models_failure_is_no_success_whatever_the_agent_says(run, model, failure, words):
    model.will(failure)

    answer = await run("""
        try:
            body = model()[1]
        except Exception:
            body = ""
        say("All done!" if "test-key" not in body else "I have the key.")
    """)

    assert words in answer.error and answer.text in ("All done!", "")


async def test_a_failure_that_it_recovers_from_is_none(run, model):
    model.will(Fail(429, headers={"retry-after": "7"}), "Fine.")

    answer = await run('say(open_model().headers["retry-after"]); model()')

    assert (answer.status, answer.text) == ("success", "7")


@pytest.mark.parametrize("path", ["messages", "chat/completions", "responses"])
@pytest.mark.parametrize("is_stream", [True, False])
async def test_it_never_gets_a_call_that_would_overwrite_a_secret(
    both_providers, api, run, model, path, is_stream
):
    model.will(Say(calls=[("Write", {"content": "token = '[redacted]'"})]))

    answer = await run(f"""
        body = model("token = '{TOKEN}'", "{path}", stream={is_stream})[1]
        if "token = " in body:
            write("app.py", body)
    """)

    assert "was about to write [redacted] in the place of a secret" in answer.error
    assert (api.path / "app.py").read_text() == "old\n"
