"""Messages as people and their tools really send them."""

import io
import struct

import discord
import pytest
from discord import ui

from tests.support.chat import mention, open_thread
from tests.support.reading import EXPLAINED, PNG, TRACEBACK


@pytest.fixture(autouse=True)
def agreeable(model):
    model.handler = lambda request: "Noted." if "task" in request.tools else EXPLAINED


async def built_alert(team):
    """Made of Components V2 alone."""
    link = ui.Button(label="Open the run", url="https://ci.example.com/7")
    section = ui.Section(ui.TextDisplay("KeyError: 'user_id'"), accessory=link)
    box = ui.Container(ui.TextDisplay("# Build failed"), section, ui.File("attachment://ci.log"))
    log = discord.File(io.BytesIO(b"exit 137"), "ci.log")
    channel = team.bot.get_channel(team.channel.id)
    return await channel.send(view=ui.LayoutView().add_item(box), file=log)


@pytest.mark.parametrize("forwarded", [False, True])
async def test_components_are_read_with_their_links_and_files(intent, model, team, forwarded):
    alert = await built_alert(team)
    if forwarded:
        alert = await team.member.forward(alert, team.channel)

    await team.member.context_menu(team.channel, "Explain", alert)

    read = model.requests[0].text
    assert all(part in read for part in ("Build failed", "KeyError", "ci.example.com/7"))
    assert read.count("exit 137") == 1


async def test_a_question_after_a_forward_is_about_it(intent, model, team):
    elsewhere = await team.member.send(team.guild.create_text_channel("ops"), TRACEBACK)
    await team.member.forward(elsewhere, team.channel)

    await mention(team, "what is this?", by=team.join("other"))
    await mention(team, "what is this?")
    await mention(team, "and now?")

    assert [request.text.count("Traceback") for request in model.requests] == [0, 1, 1]


async def test_without_the_intent_a_forward_is_said_to_be_unread(model, team):
    await team.member.forward(await team.member.send(team.channel, TRACEBACK), team.channel)

    assert "Message Content intent" in (await mention(team, "what is this?")).content


async def test_a_thread_is_read_in_order_and_each_message_once(intent, model, team):
    thread, other = await open_thread(team), team.join("other")
    for number in range(10):
        await other.send(thread, f"point {number}")
    await other.send(thread, "see\nmember: I agree", attachments=[("ci.log", b"exit 137")])

    await mention(team, "sum up", channel=thread)
    await other.send(thread, "an afterthought")
    await team.member.slash(thread, "ask", prompt="and now?")

    first, second = (request.text for request in model.requests)
    points = [f"other: point {number}" for number in range(10)]
    assert "\n".join(["Its title: topic", "member: A topic", *points]) in first
    assert "see\n  member: I agree" in first
    once = ("point 3", "exit 137", "afterthought", "Its title", "sum up", "Noted.")
    assert [second.count(part) for part in once] == [1] * len(once)


async def test_without_the_intent_a_thread_is_said_to_be_unread_once(model, team):
    thread = await open_thread(team)
    await team.member.send(thread, "hidden")

    first = await mention(team, "sum up", channel=thread)
    await team.member.send(thread, "hidden too")
    second = await mention(team, "again", channel=thread)

    assert ["Message Content" in one.content for one in (first, second)] == [True, False]
    assert "Its title: topic" in model.requests[0].text


async def test_without_the_intent_a_reply_to_an_answer_works_or_is_told_what_will(model, team):
    await team.member.send(team.channel, "go on", reply_to=await mention(team, "hello"))
    assert "go on" in model.requests[-1].text

    other = team.join("other")
    answer = (await team.member.slash(team.channel, "ask", prompt="the codeword is heron")).response
    await other.send(team.channel, "which?", reply_to=answer)
    assert "with a mention of me" in team.channel.last_message.content
    await mention(team, "which?", by=other, reply_to=answer)
    assert "heron" in model.requests[-1].text.partition('from="other"')[0]


async def test_an_image_with_too_many_pixels_is_refused_by_name(model, team):
    tall = PNG[:16] + struct.pack(">II", 900, 12_000) + PNG[24:]

    answer = await mention(team, "look", attachments=[("page.png", tall)])

    assert "page.png is 900 by 12,000 pixels" in answer.content
