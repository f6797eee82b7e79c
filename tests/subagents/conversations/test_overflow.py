"""A request that the model's context cannot hold is made shorter, and the work goes on."""

import pytest

from tests.support.agents import call, is_subagent, take_turn
from tests.support.model_server import Fail

OVERFLOWS = {
    "anthropic": Fail(400, "prompt is too long: 210000 tokens > 200000", "invalid_request_error"),
    "openai": Fail(400, "Your input is too long.", "context_length_exceeded"),
    "llama.cpp": Fail(400, "request (9000 tokens) exceeds the available context size (8192)"),
}


def holds(model, characters, reply, overflow=None):
    """The model refuses a request with more text than `characters`, and else gives `reply`."""

    def answer(request):
        if len(request.text) > characters:
            return overflow or OVERFLOWS[request.provider]
        return reply(request)

    model.handler = answer


def sums_up_or_answers(request):
    return "They asked for a story." if is_subagent(request) else "Fine."


@pytest.mark.parametrize("overflow", [None, OVERFLOWS["llama.cpp"]])
async def test_a_conversation_that_overflows_is_compacted_once(each_model, new_context, overflow):
    context = await new_context()
    each_model.will("words " * 5000)
    await take_turn(context, "t", "tell a story")
    holds(each_model, 10_000, sums_up_or_answers, overflow)

    second = await take_turn(context, "t", "and then?")
    third = await take_turn(context, "t", "and after that?")

    assert (second.text, third.text, third.usage.model_calls) == ("Fine.", "Fine.", 1)
    assert any("outgrew" in notice for notice in second.notices)
    assert "They asked for a story." in each_model.requests[-1].text
    assert "and then?" in each_model.requests[-1].text


async def test_the_turn_goes_on_even_if_no_summary_can_be_made(model, new_context):
    context = await new_context()
    model.will("words " * 5000)
    await take_turn(context, "t", "tell a story")
    holds(model, 10_000, lambda request: Fail(400) if is_subagent(request) else "Fine.")

    assert (await take_turn(context, "t", "and then?")).text == "Fine."


async def test_a_result_that_overflows_is_shortened(model, make_repo, new_context):
    make_repo("api", {"big.txt": "a line of some length, among many\n" * 400})
    read = call("read_file", path="api/big.txt")
    holds(model, 6000, lambda request: "Read." if request.tool_results else read)

    answer = await take_turn(await new_context(), "t", "read it")

    assert answer.text == "Read."
    assert "Call the tool again" in model.requests[-1].tool_results[0]


async def test_a_message_that_overflows_loses_its_middle_and_says_so(model, new_context):
    holds(model, 8000, lambda request: "Fine.")

    answer = await take_turn(await new_context(), "t", "FIRST\n" + "filler\n" * 5000 + "LAST")

    assert answer.text == "Fine." and "The middle of the message" in answer.notices[0]
    assert "FIRST" in model.requests[-1].text and "LAST" in model.requests[-1].text


async def test_a_model_too_small_for_the_instructions_gives_an_error(model, new_context):
    holds(model, 10, sums_up_or_answers)

    answer = await take_turn(await new_context(), "t", "hi")

    assert "too long" in answer.error and len(model.requests) == 1
