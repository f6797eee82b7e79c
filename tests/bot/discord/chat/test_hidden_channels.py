"""Channels that the bot may not view, which Discord sends with a false name and permissions."""

import discord
import pytest

from tests.support.agents import call
from tests.support.chat import open_thread
from tests.support.mirrors import admin_of, closed_channel
from tests.support.schedules import let_pass, schedule
from tests.support.team import shown


@pytest.fixture(params=["denies everyone", "has no overwrites"])
def obfuscate(request):
    """SimCord sends every channel in clear, so this gives the bot the update that Discord would."""

    def send(team, channel):
        everyone = {
            "id": str(team.guild.id),
            "type": 0,
            "allow": "0",
            "deny": str(discord.Permissions.view_channel.flag),
        }
        team.bot._connection.parse_channel_update(
            {
                "id": str(channel.id),
                "guild_id": str(team.guild.id),
                "type": 0,
                "position": 0,
                "name": "___hidden___",
                "flags": 1 << 17,
                "permission_overwrites": [everyone] if request.param == "denies everyone" else [],
            }
        )

    return send


async def read_link(model, asker, channel, link, *, private=False):
    model.will(call("read_channel", link=link), "Read.")
    await asker.slash(channel, "ask", prompt="what?", private=private)
    return model.requests[-1].tool_results[-1]


@pytest.mark.parametrize("in_thread", [False, True])
async def test_a_link_is_not_read_out_to_an_audience_that_cannot_be_known(
    intent, model, team, obfuscate, in_thread
):
    secret = await team.member.send(closed_channel(team, "closed"), "We let Bo go.")
    here = await open_thread(team) if in_thread else team.channel
    obfuscate(team, team.channel)

    aloud = await read_link(model, team.member, here, secret.jump_url)
    privately = await read_link(model, team.member, here, secret.jump_url, private=True)

    assert "cannot tell who would see my answer" in aloud
    assert "We let Bo go." not in aloud
    assert "We let Bo go." in privately


async def test_a_hidden_channel_is_neither_read_nor_summarised(intent, model, team, obfuscate):
    closed = closed_channel(team, "closed")
    secret = await team.member.send(closed, "We let Bo go.")
    obfuscate(team, closed)

    summary = await team.slash("summarize", channel=closed)
    read = await read_link(model, team.member, team.channel, secret.jump_url, private=True)

    assert "give me View Channel" in shown(summary)
    assert "Denied" in read


@pytest.mark.parametrize("command", ["repo add", "repo bind"])
async def test_private_code_is_not_brought_to_a_hidden_channel_unasked(
    forge, make_repo, team, obfuscate, command
):
    forge.host("acme/api")
    make_repo("web")
    admin = admin_of(team)
    obfuscate(team, team.channel)

    repo = "acme/api" if command == "repo add" else "web"
    asked = await admin.slash(team.channel, command, repo=repo)

    assert "I cannot tell who reads it" in shown(asked.response)


async def test_a_schedule_does_not_run_where_its_creators_access_cannot_be_known(
    model, team, obfuscate
):
    thread = await open_thread(team)
    await schedule(team, channel=thread, text="What is new?")
    obfuscate(team, team.channel)

    await let_pass(team, minutes=2)

    assert model.requests == []
    assert "I cannot see its channel" in shown(thread.last_message)


async def test_a_schedule_does_not_run_for_someone_who_was_taken_out_of_its_private_thread(
    model, team
):
    made = await team.bot.get_channel(team.channel.id).create_thread(name="quiet")
    await made.add_user(discord.Object(team.member.id))
    await team.env.settle()
    thread = team.channel.threads[-1]
    await schedule(team, channel=thread, text="What is new?")
    await made.remove_user(discord.Object(team.member.id))

    await let_pass(team, minutes=2)

    assert model.requests == []
    assert "may no longer use me here" in shown(thread.last_message)
