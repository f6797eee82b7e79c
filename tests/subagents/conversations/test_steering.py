"""Messages that arrive during a run."""

from dataclasses import replace

import pytest

from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue
from subagents.core.caller import Caller
from tests.support.agents import call, take_turn, unpaired_calls
from tests.support.chat import Held
from tests.support.model_server import Fail
from tests.support.team import until

OTHER = Caller(user_id="2", name="other")


@pytest.fixture
def interrupt(each_model):
    """Says something while the first request of a run is under way. Gives both answers."""

    async def say(context, by, text, opening="tidy up"):
        held, queue = Held(call("list_files")), turn_queue(context.engine)
        scripted = each_model.handler
        each_model.handler = lambda request: (scripted if held.waiting else held)(request)
        first = queue.start(context, "key", Message(opening))
        await until(lambda: held.waiting)
        second = queue.start(by, "key", Message(text), steers=True)
        await until(lambda: first.inbox.waiting or not second.is_offered)
        held.release()
        return await first.answer(), await second.answer()

    each_model.handler = lambda request: "Done."
    return say


@pytest.mark.parametrize("opening", ["tidy up", "@build tidy up"])
async def test_it_arrives_at_the_next_step_once_and_is_its_authors_in_history(
    interrupt, each_model, new_context, opening
):
    context = await new_context()
    _, second = await interrupt(context, replace(context, caller=OTHER), "not the docs", opening)

    assert second.has_joined
    assert [one.text.count("not the docs") for one in each_model.requests] == [0, 1]
    await take_turn(context, "key", "and now?")
    assert each_model.requests[-1].text.count('from="other" id="2">\nnot the docs') == 1
    assert not unpaired_calls(each_model.requests[-1])

    await context.engine.retention.forget(context, guild_id=None, user_id="2", confirmed=True)
    await take_turn(context, "key", "and now?")
    assert "not the docs" not in each_model.requests[-1].text


async def test_someone_with_fewer_permissions_gets_a_turn_of_their_own(
    interrupt, each_model, new_context
):
    context = await new_context()
    locked = replace(context, caller=OTHER, permissions=context.permissions.narrowed("locked"))

    _, second = await interrupt(context, locked, "delete it all")

    assert not second.has_joined
    [heard] = [one for one in each_model.requests if "delete it all" in one.text]
    assert "bash" not in heard.tools


async def test_a_message_whose_request_fails_is_not_lost(interrupt, each_model, new_context):
    replies = iter([Fail(400, "Refused"), "Heard."])
    each_model.handler = lambda request: next(replies)
    context = await new_context()

    first, second = await interrupt(context, context, "not the docs")

    assert (first.status, second.text) == ("error", "Heard.")
    assert each_model.requests[-1].text.count("not the docs") == 1


async def test_a_subagent_that_only_reads_does_not_use_up_a_message(
    interrupt, each_model, new_context
):
    context = await new_context()

    _, second = await interrupt(context, context, "now fix it", "@explore find it")

    assert not second.has_joined and "edit_file" in each_model.requests[-1].tools
