"""What starts a conversation, what it reads, and who is heard."""

from dataclasses import replace
from datetime import timedelta

import discord
import pytest

from bot.discord.chat.admission import MOST_BOT_TURNS
from subagents.base.errors import UsageError
from subagents.settings import load_settings
from tests.support.agents import is_subagent
from tests.support.chat import from_bot, mention, open_thread
from tests.support.mirrors import admin_of

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def agreeable(model):
    model.handler = lambda request: "Noted."


def allow(team, *senders):
    team.bot.settings = replace(team.bot.settings, bot_ids=tuple(str(it.id) for it in senders))


async def alert(team):
    embed = discord.Embed(title="Build failed", description="KeyError: 'user_id'")
    hook = team.guild.create_webhook(team.channel, "CI")
    return await hook.send(embed=embed, attachments=[("ci.log", "exit 137".encode("utf-16"))])


async def test_talk_among_people_is_left_alone(intent, model, team):
    await team.member.send(team.channel, f"lunch, {team.role.mention}? @everyone")
    await team.member.send(await open_thread(team), "anyone?")

    assert not model.requests
    assert not from_bot(team)


async def test_a_reply_joins_a_conversation_even_after_a_restart(intent, model, team):
    answer = await mention(team, "the codeword is heron")
    await team.restart()

    await team.join("left").send(team.channel, "which codeword?", reply_to=answer)
    joined = model.requests[-1].text
    await mention(team, "hello", by=team.join("right"))

    assert joined.index('from="member"') < joined.index("heron") < joined.index('from="left"')
    assert "heron" not in model.requests[-1].text


async def test_a_person_goes_on_with_their_own_until_they_pause(model, team, monkeypatch):
    await mention(team, "the codeword is heron")
    await team.slash("ask", prompt="which?")
    assert "heron" in model.requests[-1].text

    monkeypatch.setattr("subagents.conversations.places.PAUSE", timedelta(0))
    await mention(team, "good morning")
    assert "heron" not in model.requests[-1].text


async def test_what_is_asked_privately_stays_out_of_the_public_history(model, team):
    thread = await open_thread(team)
    for channel in (team.channel, thread):
        asked = await team.member.slash(channel, "ask", prompt="heron", private=True)
        await mention(team, "what did I say?", channel=channel)

        assert asked.response.ephemeral
        assert "heron" not in model.requests[-1].text


async def test_each_turn_has_its_own_authors_permissions(model, team):
    guests = team.guild.create_role("Guests")
    guest = team.join("guest", [team.role, guests])
    await admin_of(team).slash(team.channel, "settings profile", profile="locked", role=guests)
    thread = await open_thread(team)

    for person in (team.member, guest, team.member):
        await mention(team, "hello", by=person, channel=thread)

    assert ["write_file" in request.tools for request in model.requests] == [True, False, True]


async def test_the_message_replied_to_is_read_with_embeds_and_files(intent, model, team):
    await mention(team, "why?", reply_to=await alert(team), attachments=[("a.py", b"mine = 1")])

    assert all(part in model.requests[0].text for part in ("KeyError", "exit 137", "mine = 1"))


async def test_so_is_the_message_that_a_thread_was_opened_on_once(intent, model, team):
    thread = await open_thread(team, await alert(team))

    await mention(team, "why?", channel=thread)
    await mention(team, "sure?", channel=thread)

    assert [request.text.count("KeyError") for request in model.requests] == [1, 1]


async def test_an_unreadable_file_is_named_and_the_rest_answered(team):
    answer = await mention(team, "look", attachments=[("core.bin", bytes(range(256)) * 9)])

    assert answer.content.startswith("Noted.\n-# Skipped core.bin")


async def test_a_mention_of_the_bots_role_counts(intent, model, team):
    await team.member.send(team.channel, f"{team.guild.me.top_role.mention} hello")

    assert "\nhello\n" in model.requests[0].text


async def test_without_the_intent_it_says_what_that_would_add(model, team):
    await team.member.send(team.channel, f"{team.guild.me.top_role.mention} hello")
    to_role = team.channel.last_message
    to_listen = await team.member.slash(await open_thread(team), "listen", to="everything")
    assert not model.requests
    to_reply = await mention(team, "why?", reply_to=await alert(team))

    for said in (to_role, to_listen.response, to_reply):
        assert "Message Content intent" in said.content


async def test_a_bare_mention_costs_nothing(model, team):
    assert "Say what you need" in (await mention(team, "")).content
    assert not model.requests


async def test_a_thread_can_have_everything_answered(intent, model, team):
    thread = await open_thread(team)
    await team.member.slash(thread, "listen", to="everything")
    await team.restart()

    await team.member.send(thread, "heard")
    await team.join("stranger", []).send(thread, "not served")
    await team.member.slash(thread, "listen", to="mentions")
    await team.member.send(thread, "not heard")

    assert len(model.requests) == 1
    assert not any("team only" in message.content for message in from_bot(team, thread))
    assert "for threads" in (await team.slash("listen", to="everything")).content


async def test_strangers_cannot_make_it_spam(model, team):
    for stranger in [team.join(f"stranger{n}", []) for n in range(3)] * 3:
        await mention(team, "hello", by=stranger)

    [refusal] = from_bot(team)
    assert "Ask an admin for the Gofer role" in refusal.content
    assert not model.requests


async def test_where_it_may_not_post_it_spends_nothing(model, team):
    muted = {team.guild.me: discord.PermissionOverwrite(send_messages=False)}

    await mention(team, "hello", channel=team.guild.create_text_channel("x", overwrites=muted))

    assert not model.requests


async def test_a_webhook_is_ignored_until_allowed_and_then_bound_by_the_server(model, team):
    hook = team.guild.create_webhook(team.channel, "CI")
    await admin_of(team).slash(team.channel, "settings profile", profile="locked")
    await hook.send(f"{team.bot.user.mention} hello")
    assert not model.requests

    allow(team, hook)
    await hook.send(f"{team.bot.user.mention} why?", embed=discord.Embed(title="Build failed"))

    assert "Build failed" in model.requests[0].text
    assert "write_file" not in model.requests[0].tools


async def test_two_bots_cannot_loop(model, team):
    other = team.guild.add_member(team.env.create_user("echo", bot=True))
    allow(team, other)

    for _ in range(MOST_BOT_TURNS + 3):
        await mention(team, "again", by=other)

    assert len(model.requests) == MOST_BOT_TURNS
    assert sum("may be a loop" in message.content for message in from_bot(team)) == 1
    await mention(team, "carry on")
    await mention(team, "again", by=other)
    assert len(model.requests) == MOST_BOT_TURNS + 2


def test_bots_must_be_named(set_env):
    set_env(GOFER_BOT_IDS="*")
    with pytest.raises(UsageError, match="must name each bot"):
        load_settings()


async def test_a_subagent_can_be_addressed_directly(model, team, make_repo):
    agent = "---\nname: auditor\ndescription: Checks logins\n---\nBe strict."
    make_repo("api", {".claude/agents/auditor.md": agent})

    choices = await team.member.autocomplete(team.channel, "subagent", "agent", "AUD")
    answer = await team.slash("subagent", agent=choices[0]["value"], prompt="check it")
    await mention(team, "@explore where is auth handled?")
    unknown = await team.slash("subagent", agent="explor", prompt="look")

    assert [choice["name"] for choice in choices] == ["auditor · Checks logins"]
    assert answer.content.startswith("> @auditor check it\n\nNoted.")
    assert "Be strict." in model.requests[0].text
    assert [is_subagent(request) for request in model.requests] == [True, True]
    assert "⚠️" in unknown.content
    assert "explore" in unknown.content


async def test_an_answer_is_safe_for_a_channel_at_any_length(model, team, workspace):
    line = f"@everyone {TOKEN} https://example.com {workspace}/a_b.py\n"
    model.will(line * 50, line * 500)

    await mention(team, "long")
    split = from_bot(team)
    filed = await mention(team, "longer")

    assert len(split) > 1
    assert sum(message.content.count("<https://example.com>") for message in split) == 50
    texts = [message.content for message in split]
    assert not any("@everyone" in text for text in texts)
    texts.append((await filed.attachments[0].read()).decode())
    assert texts[-1].count("a_b.py") == 500
    assert not any(TOKEN in text or str(workspace) in text for text in texts)


async def test_a_mention_of_the_role_that_has_the_bots_name_is_heard(model, intent, team):
    namesake = team.guild.create_role(team.bot.user.name.upper(), mentionable=True)
    other = team.guild.create_role("Backend", mentionable=True)
    model.will("Hello.")

    await team.member.send(team.channel, f"{other.mention} lunch?")
    await team.member.send(team.channel, f"{namesake.mention} are you there?")

    [answer] = from_bot(team)
    assert answer.content.startswith("Hello.") and "\nare you there?\n" in model.requests[0].text
