import logging

import discord
import pytest
from sqlalchemy import update

from subagents.conversations.places import conversation_of
from subagents.store.jobs import JobRow
from tests.support.agents import call, in_parallel, script, task
from tests.support.chat import Held, all_done, answer_to, appears, buttons, from_bot, mention
from tests.support.mirrors import admin_of
from tests.support.model_server import Fail, Say
from tests.support.team import running_team, until


@pytest.fixture
def held(model):
    model.handler = Held("Here it is.")
    return model.handler


async def test_a_wait_for_a_rate_limit_is_shown_and_can_be_stopped(model, team):
    model.will(Fail(429, "Slow down", "rate_limit_error", {"retry-after": "120"}))
    with team.without_waiting():
        await mention(team, "think")
        status = await appears(team, "waiting 120 s for the rate limit")
        await team.member.click(status, label="Stop")
        await appears(team, "Stopped by member.")
        await all_done(team)

    assert len(model.requests) == 1


async def test_only_its_starter_or_a_moderator_stops_a_run(held, team):
    other, admin = team.join("other"), admin_of(team)
    with team.without_waiting():
        await mention(team, "think")
        status = await appears(team, "Working")
        by_button = await answer_to(await other.click(status, label="Stop"))
        by_command = await answer_to(await other.slash(team.channel, "stop"))
        await admin.slash(team.channel, "stop")
        await appears(team, "Stopped by admin.")
        await all_done(team)

    assert "Only whoever started" in by_button.content
    assert by_command.content == by_button.content
    assert (await team.slash("stop")).content == "Nothing is running here."


async def test_messages_that_come_too_late_to_steer_are_answered_in_order(held, model, team):
    with team.without_waiting():
        for text in ("first", "second", "third"):
            await mention(team, text)
        await until(lambda: len(team.bot.background.jobs.stoppable()) == 3)
        held.release()
    await team.env.settle()

    last = model.requests[2].text
    assert last.index("\nfirst\n") < last.index("\nsecond\n") < last.index("\nthird\n")
    assert [message.content[:11] for message in from_bot(team)] == ["Here it is."] * 3


async def test_shutdown_says_so_on_the_status(held, team):
    with team.without_waiting():
        await mention(team, "think")
        await until(lambda: held.waiting)
        await team.bot.close()

    [ended] = from_bot(team)
    assert ended.content.startswith("⏹️ Stopped because Gofer shut down.")
    assert not buttons(ended)


async def test_a_reply_to_the_notice_of_a_crash_goes_on(model, team):
    model.will("Partway.", "Going on.")
    status = await mention(team, "rename the module")
    place = {"guild_id": str(team.guild.id), "channel_id": str(team.channel.id)}
    left_running = update(JobRow).values(
        state="working",
        process="dead",
        request={"conversation": await conversation_of(team.bot.engine.database, status.id)},
        report={"place": place},
    )
    await team.bot.engine.database.write(lambda session: session.execute(left_running))

    await team.restart()

    marked = from_bot(team)[-1]
    assert marked.content.startswith("⚠️ **Interrupted**")
    await mention(team, "go on", by=team.join("other"), reply_to=marked)
    assert "rename the module" in model.requests[-1].text


async def outlive_the_token(team, held, **options):
    with team.without_waiting():
        await team.slash("ask", prompt="think", **options)
        await until(lambda: held.waiting)
        team.env.backend.advance_clock(14.5 * 60)
        if options:
            await appears(team, "will come as a direct message", viewer=team.member)
        team.env.backend.advance_clock(60)
        held.release()
        await all_done(team)


async def test_a_run_that_outlives_its_token_still_delivers(held, team):
    await outlive_the_token(team, held)

    [status] = from_bot(team)
    assert not buttons(status)
    assert (team.channel.threads or [team.channel])[0].last_message.content.count("Here it is.")


async def test_a_private_one_is_then_sent_directly_and_never_to_the_channel(held, team):
    await outlive_the_token(team, held, private=True)

    assert "Here it is." in team.member.user.dm_channel.last_message.content
    assert not from_bot(team, viewer=team.join("other"))


async def test_the_answer_arrives_though_the_status_was_deleted(held, team):
    admin = admin_of(team)
    with team.without_waiting():
        await mention(team, "think")
        await admin.delete(await appears(team, "Working"))
        held.release()
        await all_done(team)

    assert from_bot(team)[0].content.startswith("Here it is.")


async def test_long_work_moves_to_a_thread_which_carries_on(held, model, all_work_is_long, team):
    with team.without_waiting():
        await mention(team, "audit the login")
        [thread] = await until(lambda: team.channel.threads)
        held.release()
        await all_done(team)
    await mention(team, "and signup?", channel=thread, by=team.join("other"))

    assert thread.name == "audit the login"
    assert from_bot(team)[0].content == f"✅ **Done** · see <#{thread.id}>"
    assert sum("Here it is." in message.content for message in from_bot(team, thread)) == 2
    assert "audit the login" in model.requests[-1].text
    await mention(team, "something else")
    assert "audit the login" not in model.requests[-1].text


async def test_it_stays_in_place_where_no_thread_may_be_opened(held, all_work_is_long, team):
    closed = {team.guild.default_role: discord.PermissionOverwrite(create_public_threads=False)}
    channel = team.guild.create_text_channel("flat", overwrites=closed)
    with team.without_waiting():
        await mention(team, "audit the login", channel=channel)
        await appears(team, "**Working** · ", channel)
        held.release()
        await all_done(team)

    assert not channel.threads
    assert channel.last_message.content.startswith("Here it is.")


async def test_edits_are_paced_however_much_happens(model, team, monkeypatch):
    monkeypatch.setattr("subagents.jobs.status.EDIT_SECONDS", 600)
    model.will(*[call("list_files")] * 5, "Listed.")

    await mention(team, "list")

    assert sum(request.method == "PATCH" for request in team.env.http_requests) == 1


async def test_subagents_can_be_left_out_of_the_status(model, set_env):
    set_env(GOFER_SHOW_SUBAGENT_PROGRESS="false")
    held = Held("Found.")
    script(model, call("task", **task("trace auth")), held)
    async with running_team() as team:
        with team.without_waiting():
            await mention(team, "trace")
            await until(lambda: held.waiting)
            await appears(team, "· $0.0")
            held.release()
            await all_done(team)
        assert "Trace Auth" not in team.env.transcript()


async def test_a_failure_is_shown_as_one(model, team):
    model.will(Fail(401, "bad key", "authentication_error"))

    answer = await mention(team, "hello")

    assert answer.content.startswith("⚠️ ")
    assert not buttons(answer)


async def test_start_up_says_when_there_is_no_sandbox(no_sandbox, caplog):
    with caplog.at_level(logging.WARNING):
        async with running_team():
            assert "the bot's agents have no shell" in caplog.text


async def test_the_status_counts_a_parallel_run_and_shows_each_context(model, team):
    slow = Held("Found.")

    def subagent(request):
        return slow(request) if "slow part" in request.text else Say("Ok.", tokens=(50_000, 0))

    script(model, in_parallel(task("one"), task("two"), task("slow part")), subagent)
    with team.without_waiting():
        await mention(team, "look")
        status = await appears(team, "\n2 of 3 done\n")
        slow.release()
        await all_done(team)

    assert status.content.count("turn 1/15 · context 25%") == 2
