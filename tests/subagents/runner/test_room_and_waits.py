"""How long an agent's reply may be, and how a rate limit is waited out."""

import asyncio
import time

import pytest

from subagents.agents.delegation import run_agent
from subagents.agents.types import EXPLORE
from subagents.core.caller import Caller
from subagents.core.events import WaitEnded, WaitStarted
from subagents.runner import retries
from tests.support.agents import take_turn
from tests.support.chat import Held
from tests.support.model_server import Fail, Say
from tests.support.team import until

# The default budgets hold on a server, but not in the terminal.
ON_A_SERVER = {"guild_id": "5", "channel_id": "6"}


def limited(seconds=None):
    headers = {"retry-after": str(seconds)} if seconds else {}
    return Fail(429, "Slow down", "rate_limit_error", headers)


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which pass at once."""
    seconds = []

    class Clock:
        async def sleep(self, wait):
            seconds.append(wait)

    monkeypatch.setattr(retries, "asyncio", Clock())
    return seconds


@pytest.mark.parametrize(
    ("name", "room"),
    [("claude-sonnet-5-5", 128_000), ("claude-haiku-4-5", 64_000), ("gpt-4o-mini", 16_384)],
)
async def test_an_agent_gets_the_room_that_its_model_has(model, set_env, new_context, name, room):
    set_env(**model.settings("openai"), GOFER_MODEL=name)
    set_env(GOFER_DAILY_BUDGET=50, GOFER_USER_DAILY_BUDGET=20)
    model.will("Hello.")

    await take_turn(await new_context(), "t", "hi")

    assert model.requests[0].max_tokens == room


async def test_the_default_model_can_think_at_length_on_the_default_budget(model, new_context):
    model.will(Say("Hello.", thinks=40_000))

    answer = await take_turn(await new_context(**ON_A_SERVER), "t", "hi")

    assert answer.text == "Hello." and len(model.requests) == 1


async def test_a_small_budget_shortens_the_reply_and_refuses_nothing(model, set_env, new_context):
    set_env(GOFER_USER_DAILY_BUDGET=0.2)
    model.will("Hello.")

    answer = await take_turn(await new_context(), "t", "hi")

    assert answer.text == "Hello." and model.requests[0].max_tokens == retries.LEAST_ROOM


async def test_long_replies_leave_half_of_a_budget_to_other_people(model, new_context):
    everyone_is_in = Held("Hello.")
    model.handler = everyone_is_in
    engine = (await new_context()).engine
    members = [Caller(user_id=str(n), name="member", **ON_A_SERVER) for n in range(25)]
    contexts = [await engine.context(member) for member in members]

    turns = asyncio.gather(*(take_turn(one, one.caller.user_id, "hi") for one in contexts))
    await until(lambda: everyone_is_in.waiting == 25)
    everyone_is_in.release()

    assert [answer.text for answer in await turns] == ["Hello."] * 25
    assert max(request.max_tokens for request in model.requests) > retries.LEAST_ROOM


async def test_room_that_the_provider_refuses_is_halved(light_model, set_env, new_context):
    set_env(GOFER_MODEL="gpt-5-mini")
    refusal = Fail(429, "Request too large: the input or output tokens must be reduced.")
    light_model.will(refusal, Say(calls=[("list_files", {})]), "Hello.")

    answer = await take_turn(await new_context(), "t", "hi")

    assert answer.text == "Hello."
    assert [request.max_tokens for request in light_model.requests] == [100_000, 50_000, 50_000]


async def test_a_rate_limit_of_minutes_is_waited_out(each_model, new_context, waits):
    each_model.will(limited(12), limited(150), "Hello.")
    events = []

    answer = await take_turn((await new_context()).listening(events.append), "t", "hi")

    assert answer.text == "Hello." and waits == [12, 150]
    waits = [event.what.partition(" for")[0] for event in events if isinstance(event, WaitStarted)]
    assert waits == ["12 s", "150 s"]
    assert sum(isinstance(event, WaitEnded) for event in events) == 2


@pytest.mark.parametrize("seconds", [None, 0.01, 100, 3600])
async def test_a_rate_limit_that_does_not_end_ends_the_run(model, new_context, waits, seconds):
    model.handler = lambda request: limited(seconds)

    answer = await take_turn(await new_context(), "t", "hi")

    assert "rate limited" in answer.error
    assert sum(waits) <= retries.AGENT_PATIENCE_SECONDS and len(model.requests) < 20


async def test_a_rate_limit_is_waited_out_if_the_stand_in_fails(model, set_env, new_context, waits):
    set_env(**model.settings("openai"))
    model.will(limited(60), Fail(402), "Hello.")

    answer = await take_turn(await new_context(), "t", "hi")

    assert [request.provider for request in model.requests] == ["anthropic", "openai", "anthropic"]
    assert (answer.text, answer.notices, waits) == ("Hello.", (), [60])


async def test_the_wait_is_not_taken_from_a_subagents_time(model, set_env, new_context):
    set_env(GOFER_SUBAGENT_TIMEOUT=30)
    context = await new_context()
    loop = asyncio.get_running_loop()
    model.will(limited(200), "Found.")

    def let_the_wait_pass(event):
        if isinstance(event, WaitStarted):
            loop.call_later(0.01, setattr, loop, "time", lambda: time.monotonic() + 200)

    try:
        result = await run_agent(context.listening(let_the_wait_pass), EXPLORE, "look")
    finally:
        del loop.time

    assert (result.status, result.text) == ("completed", "Found.")
