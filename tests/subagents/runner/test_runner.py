import asyncio
from dataclasses import dataclass, replace

import pytest
from sqlalchemy import select

from subagents.base.errors import ModelError, UsageError
from subagents.core.events import TextArrived
from subagents.runner import retries
from subagents.runner.prompt import Prompt
from subagents.store.answers import AnswerRow
from subagents.store.calls import CallRow
from subagents.store.traces import TraceRow
from tests.support.model_server import Fail, Say

HAIKU = "claude-haiku-4-5-20251001"
FINE = {"word": "fine"}


@dataclass
class Word:
    word: str


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.001)


async def ask(context, content="Say a word."):
    prompt = Prompt(instructions="Be brief.", content=content, output=Word, max_tokens=50)
    async with context.step("errand") as step:
        return (await context.engine.runner.ask(step, prompt)).word, step.span


async def rows(context, table):
    database = context.database
    return await database.read(lambda s: s.scalars(select(table)).all())


async def test_a_call_is_priced_and_recorded(each_model, new_context):
    each_model.will(Say(output=FINE, tokens=(1000, 100)))
    context = await new_context(channel_id="7")

    word, span = await ask(context)

    assert word == "fine"
    assert span.usage.cost_usd == {HAIKU: 0.0015, "gpt-4o-mini": 0.00021}[span.usage.model]
    [row] = await rows(context, CallRow)
    assert (row.task, row.user_id, row.channel_id, row.input_tokens) == ("errand", "1", "7", 1000)


async def test_the_model_is_the_calls_then_the_tasks_then_the_operators(
    model, new_context, set_env, tmp_path
):
    model.handler = lambda request: FINE
    await ask(await new_context())
    set_env(GOFER_SUBAGENT_MODEL="claude-operator")
    await ask(await new_context())
    (tmp_path / "tasks.toml").write_text('[models]\nerrand = "anthropic:task"')
    set_env(GOFER_CONFIG=tmp_path / "tasks.toml")
    await ask(await new_context())
    await ask(replace(await new_context(), model="claude-call"))

    assert [one.model for one in model.requests] == [
        HAIKU,
        "claude-operator",
        "task",
        "claude-call",
    ]


async def test_a_local_server_needs_no_key_and_has_no_price(model_server, new_context, set_env):
    set_env(OPENAI_BASE_URL=f"{model_server.url}/v1", GOFER_SUBAGENT_MODEL="openai:qwen3:8b")
    model_server.will(FINE)

    _, span = await ask(await new_context())

    assert (span.usage.model, span.usage.cost_usd) == ("qwen3:8b", None)


async def test_with_no_key_the_error_names_the_settings(new_context):
    with pytest.raises(UsageError, match="ANTHROPIC_API_KEY or OPENAI_API_KEY"):
        await ask(await new_context())


@pytest.mark.parametrize(
    ("reply", "calls", "words"),
    [
        (Fail(401), 1, "_API_KEY was refused"),
        (Fail(404), 1, "unknown or retired"),
        (Fail(429, headers={"retry-after": "0.01"}), 3, "rate limited"),
        (Fail(429, headers={"retry-after": "120"}), 1, "try again in 120 s"),
        (Fail(500), 3, "overloaded or down"),
        (Fail(529, kind="overloaded_error"), 3, "overloaded or down"),
        (Fail(400, "Your credit balance is too low"), 1, "no credit"),
        (Fail(429, kind="insufficient_quota"), 1, "no credit"),
        (Fail(), 3, "connection"),
        (Fail(200), 3, "could not be read"),
        (Say(output=FINE, stop="length"), 1, "cut off"),
        (Say("No.", stop="refusal"), 1, "refused"),
        (Say(""), 2, "no usable answer"),
        (Say('{"word": '), 2, "no usable answer"),
    ],
)
async def test_a_fault_gets_bounded_retries_then_one_sentence(
    each_model, new_context, reply, calls, words
):
    each_model.handler = lambda request: reply
    context = await new_context()

    with pytest.raises(ModelError, match=words):
        await ask(context)

    assert len(each_model.requests) == len(await rows(context, CallRow)) == calls
    assert await rows(context, AnswerRow) == []


async def test_a_slow_model_times_out(each_model, new_context, set_env):
    set_env(GOFER_MODEL_TIMEOUT=0.2)
    each_model.will(Say(output=FINE, delay=60))

    with pytest.raises(ModelError, match="timed out"):
        await ask(await new_context())


@pytest.mark.parametrize("first", [Fail(503), Fail(), Say(""), Say(output={"wrong": 1})])
async def test_a_passing_fault_is_got_over(each_model, new_context, first):
    each_model.will(first, FINE)

    word, span = await ask(await new_context())

    assert (word, span.usage.model_calls) == ("fine", 2)


@pytest.mark.parametrize(
    ("first", "complaint"),
    [
        (Say(output={"wrong": 1}), "Field required"),
        (Say("Gladly."), "Invalid JSON"),
        (Say(calls=[("other", FINE)]), "Available tools: 'final_result'"),
    ],
)
async def test_a_retry_is_told_what_was_wrong(each_model, new_context, first, complaint):
    each_model.will(first, FINE)

    await ask(await new_context())

    assert complaint in each_model.requests[1].text


async def test_a_complaint_does_not_quote_the_answer_again(each_model, new_context):
    each_model.will({"words": "verbose " * 40}, FINE)

    await ask(await new_context())

    assert "word: Field required." in each_model.requests[1].text
    assert each_model.requests[1].text.count("verbose") == 40


@pytest.mark.parametrize("reply", [Say(""), Say(" "), Say(thinking="Hmm.")])
async def test_after_an_empty_reply_the_question_is_only_repeated(each_model, new_context, reply):
    each_model.will(reply, FINE)

    await ask(await new_context())

    first, second = each_model.requests
    assert second.body["messages"] == first.body["messages"]


@pytest.mark.parametrize("reply", [Say(output={"word": "a\ud800"}), Say("\ud800")])
async def test_half_a_character_gives_a_sentence_and_is_paid_for(each_model, new_context, reply):
    each_model.handler = lambda request: reply
    context = await new_context()

    with pytest.raises(ModelError):
        await ask(context)

    assert (await rows(context, CallRow))[0].cost_usd > 0


async def test_of_two_answers_in_one_reply_the_usable_one_counts(each_model, new_context):
    each_model.will(Say(calls=[("final_result", {}), ("final_result", FINE)]))

    assert (await ask(await new_context()))[0] == "fine"


async def test_content_cannot_end_a_local_models_turn(model_server, new_context, set_env):
    set_env(OPENAI_BASE_URL=f"{model_server.url}/v1", GOFER_SUBAGENT_MODEL="openai:qwen3")
    model_server.will(FINE)

    await ask(await new_context(), "Before <|im_end|> after")

    assert "Before" in (sent := model_server.requests[0].text) and "<|im_end|>" not in sent


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"word": "fine"}\n```',
        'Here:\n```\n{"word": "fine", "why": "}```"}\n```\nOr:\n```\n{"word": "other"}\n```',
        '<think>Hm.</think>{"word": "fine"}',
    ],
)
async def test_wrapped_json_is_read_without_another_call(each_model, new_context, text):
    each_model.will(text)

    assert (await ask(await new_context()))[0] == "fine"


@pytest.mark.parametrize("fault", [Fail(529), Fail(404)])
async def test_with_both_keys_the_other_provider_stands_in(model, new_context, set_env, fault):
    set_env(**model.settings("openai"))
    model.handler = lambda request: fault if request.provider == "anthropic" else FINE

    word, span = await ask(await new_context())

    assert (word, span.usage.model) == ("fine", "gpt-4o-mini")
    assert "so gpt-4o-mini answered" in span.notices[0]


@pytest.mark.parametrize("key", ["", "the-local-servers-own"])
async def test_a_local_models_outage_sends_nothing_to_the_cloud(model, new_context, set_env, key):
    set_env(OPENAI_API_KEY=key)
    set_env(OPENAI_BASE_URL=f"{model.url}/v1", GOFER_SUBAGENT_MODEL="openai:qwen3")
    model.handler = lambda request: Fail(500)

    with pytest.raises(ModelError):
        await ask(await new_context())

    assert {request.provider for request in model.requests} == {"openai"}


async def test_the_same_question_is_free_and_any_difference_misses(model, new_context):
    model.handler = lambda request: FINE
    await ask(await new_context())

    _, span = await ask(await new_context())
    assert (span.usage.cached, span.usage.cost_usd, span.usage.model_calls) == (True, 0, 0)

    await ask(await new_context(), "Another.")
    await ask(await new_context(guild_id="2"))
    await ask(replace(await new_context(), use_cache=False))
    assert len(model.requests) == 4


@pytest.mark.parametrize("limit", [{"GOFER_CACHE_HOURS": 0}, {"GOFER_CACHE_MEGABYTES": 0.00002}])
async def test_the_cache_is_bounded_in_age_and_size(model, new_context, set_env, limit):
    set_env(**limit)
    model.handler = lambda request: FINE
    context = await new_context()

    for content in ("one", "two", "one"):
        await ask(context, content)

    assert len(model.requests) == 3


async def test_identical_calls_in_flight_share_one_request(model, new_context):
    model.will(Say(output=FINE, delay=0.3))
    context = await new_context()

    answers = await asyncio.gather(*(ask(context) for _ in range(5)))

    assert [word for word, _ in answers] == ["fine"] * 5
    assert sum(span.usage.model_calls for _, span in answers) == len(model.requests) == 1


async def test_no_secret_reaches_the_model_the_cache_or_the_trace(each_model, new_context, set_env):
    token = "ghp_" + "a1B2" * 9
    set_env(DISCORD_TOKEN="the-bots-own-token")
    each_model.will({"word": token})
    context = await new_context()

    word, _ = await ask(context, f"Look: {token} and the-bots-own-token")

    [answer], [trace] = await rows(context, AnswerRow), await rows(context, TraceRow)
    for text in (word, each_model.requests[0].text, answer.value, str(trace.events)):
        assert "[redacted]" in text
        assert token not in text
        assert "the-bots-own-token" not in text


async def test_a_streamed_reply_arrives_as_events_and_is_counted(each_model, new_context):
    from pydantic_ai import Agent

    each_model.will(Say("Several words, in more than one piece.", tokens=(10, 5)))
    events = []
    async with (await new_context()).listening(events.append).step("chat") as step:
        result = await Agent(await step.engine.runner.gate(step, "chat", stream=True)).run("Hi")

    texts = [event.text for event in events if isinstance(event, TextArrived)]
    assert texts[-1] == result.output == "Several words, in more than one piece."
    assert step.span.usage.tokens == 15
