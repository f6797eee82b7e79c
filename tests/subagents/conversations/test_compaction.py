import pytest
from sqlalchemy import delete, select

from subagents.conversations.records import transcript
from subagents.store.turns import SummaryRow, TurnRow
from tests.support.agents import call, is_subagent, take_turn, unpaired_calls
from tests.support.model_server import Fail

LONG = "words " * 900


@pytest.fixture(autouse=True)
def short_window(set_env):
    set_env(GOFER_COMPACTION_TOKENS=1500)


async def grow(model, context):
    """A long turn and a short one, each with a tool call, and only then over the limit."""
    model.will(call("read_notes"), LONG[:4200], call("read_notes"), "Second answer. " * 20)
    await take_turn(context, "t", "first question")
    await take_turn(context, "t", "second question")


async def test_older_turns_become_a_summary_and_recent_ones_stay_whole(each_model, new_context):
    context = await new_context()
    await grow(each_model, context)
    each_model.will("They asked one thing.", "Third answer.", "Fourth answer.")

    third = await take_turn(context, "t", "third question")
    await take_turn(await new_context(), "t", "fourth question")

    summing_up, *later = each_model.requests[4:]
    assert is_subagent(summing_up) and summing_up.tools == [] and third.usage.model_calls == 2
    assert "first question" in summing_up.text and "second question" not in summing_up.text
    for request in later:
        assert "They asked one thing." in request.text and "first question" not in request.text
        assert len(request.tool_results) == 1 and not unpaired_calls(request)
    assert len(later) == 2 and len(await transcript(context, "t")) == 4


async def test_the_summing_up_can_be_given_tools_and_delegate(model, set_env, new_context):
    set_env(GOFER_COMPACTION_TOOLS="read_file, subagent")
    context = await new_context()
    await grow(model, context)
    model.will(call("subagent", prompt="check it"), "Checked.", "In short.", "Third answer.")

    assert (await take_turn(context, "t", "third question")).text == "Third answer."

    assert sorted(model.requests[4].tools) == ["read_file", "subagent"]
    assert model.requests[5].tools == ["read_file"] and "In short." in model.requests[7].text


async def test_if_the_summing_up_fails_the_turn_goes_on_and_nothing_is_lost(model, new_context):
    context = await new_context()
    await grow(model, context)
    model.will(Fail(400), "Third answer.", "In short.", "Fourth answer.")

    third = await take_turn(context, "t", "third question")
    await take_turn(context, "t", "fourth question")

    assert third.status == "success" and "leaves out 1 older turn" in third.notices[0]
    assert "first question" in model.requests[6].text


async def test_a_summary_goes_when_a_turn_in_it_is_forgotten(model, new_context):
    context = await new_context()
    await grow(model, context)
    model.will("They asked one thing.", "Third answer.", "Fourth answer.")
    await take_turn(context, "t", "third question")
    database = context.database

    await database.write(lambda s: s.execute(delete(TurnRow).filter_by(prompt="first question")))
    await take_turn(context, "t", "fourth question")

    assert "They asked one thing." not in model.requests[-1].text
    assert await database.read(lambda session: session.scalars(select(SummaryRow)).all()) == []


async def test_within_one_turn_old_tool_results_give_way(model, make_repo, new_context):
    make_repo("api", {name: f"{name} line of a long file\n" * 300 for name in ("one", "two")})
    context = await new_context()
    model.will(
        "Hello.", call("read_file", path="api/one"), call("read_file", path="api/two"), "Read."
    )
    await take_turn(context, "t", "an earlier turn")

    await take_turn(context, "t", "read both")

    old, new = model.requests[3].tool_results
    assert "dropped to save room" in old and new.count("two line") == 300
    database = context.database
    stored = await database.read(lambda session: session.scalars(select(TurnRow.messages)).all())
    assert sorted(map(len, stored)) == [2, 6]
