"""The outbox when Discord or the database is down, and two bots on one database."""

import asyncio

import pytest
from sqlalchemy import select

from bot.discord.live.front_end import DiscordFrontEnd
from subagents import Caller, Engine, load_settings
from subagents.base.errors import GoferError
from subagents.conversations.upkeep.handing_over import CheckoutNotice
from subagents.jobs.front_end import Place
from subagents.jobs.presence import this_process
from subagents.jobs.records import JobRecord, JobReport, add_job, unfinished_jobs
from subagents.jobs.runner import MOST_CRASHES, job_runner
from subagents.store.database import Database
from subagents.store.jobs import JobRow
from tests.support.chat import Held, all_done, from_bot, mention
from tests.support.clones import bind_channel
from tests.support.schedules import let_pass
from tests.support.team import until

GITHUB_TOKEN = "ghp_" + "x7Kq" * 9


def place_of(team, **more):
    return Place(guild_id=str(team.guild.id), channel_id=str(team.channel.id), **more)


def caller_in(team):
    place = place_of(team)
    return Caller(user_id="1", name="member", guild_id=place.guild_id, channel_id=place.channel_id)


def discord_is_down(team, times):
    path = f"/channels/{team.channel.id}/messages"
    team.env.inject_error("POST", path, status=503, times=times)


async def send(team, notice):
    with team.env.time_context():
        await team.bot.background.jobs.send("one", caller_in(team), place_of(team), notice)


async def unfinished(team):
    return await team.bot.engine.database.read(unfinished_jobs)


@pytest.fixture
async def other_bot(team):
    """The jobs of a second process that has the same token and database."""
    async with Engine(load_settings()) as engine:
        runner = job_runner(engine)
        runner.connect(DiscordFrontEnd(team.bot), ())
        yield engine


async def test_a_result_waits_out_an_outage_without_its_secret(team):
    discord_is_down(team, times=2)

    notice = CheckoutNotice(f"It uses {GITHUB_TOKEN}.")
    await send(team, notice)
    stored = await team.bot.engine.database.read(lambda s: s.scalar(select(JobRow.posts)))
    assert (from_bot(team), stored[0]["content"]) == ([], "It uses [redacted].")
    await let_pass(team, minutes=2)

    assert [message.content for message in from_bot(team)] == ["It uses [redacted]."]
    assert await unfinished(team) == []


async def test_a_result_that_has_waited_is_withheld_from_a_channel_that_sees_less(
    make_repo, model, team
):
    make_repo("api"), make_repo("web")
    model.will("The api has a flaw.")
    discord_is_down(team, times=2)  # For the status, and for the answer.
    await mention(team, "look at api")

    await bind_channel(team, "web")
    await let_pass(team, minutes=1)

    assert "the result is withheld" in from_bot(team)[-1].content
    assert not any("flaw" in message.content for message in from_bot(team))


async def test_a_delivery_is_given_up_after_three_hours(team):
    discord_is_down(team, times=None)
    await send(team, CheckoutNotice("Late."))

    for hours, left in ((2.9, 1), (0.2, 0)):
        team.env.backend.clock.advance(hours * 3600)
        await team.make_round("recovery")
        assert len(await unfinished(team)) == left


async def test_an_answer_arrives_while_the_database_is_down_and_is_not_taken_for_lost(
    model, team, monkeypatch
):
    async def fail(*_, **__):
        raise GoferError("Cannot use the database.")

    held = model.handler = Held("Here it is.")
    with team.without_waiting():
        await mention(team, "think")
        await until(lambda: held.waiting)
        with monkeypatch.context() as outage:
            outage.setattr(Database, "write", fail)
            held.release()
            await all_done(team)
    await team.make_round("recovery")
    await team.restart()

    [answer] = from_bot(team)
    assert answer.content.startswith("Here it is.")


async def test_a_job_that_keeps_killing_the_bot_is_given_up(team):
    job = JobRecord(
        id="fatal", kind="search", user_id="1", request={}, report=JobReport(place=place_of(team))
    )

    def leave_after_crashes(session):
        add_job(session, job, "dead")
        session.flush()
        session.get(JobRow, "fatal").crashes = MOST_CRASHES - 1

    await team.bot.engine.database.write(leave_after_crashes)
    await team.make_round("recovery")

    assert "went down 5 times during this job" in from_bot(team)[0].content


async def test_two_bots_deliver_one_result_once(team, other_bot):
    runners = (team.bot.background.jobs, job_runner(other_bot))

    notice = CheckoutNotice("Once.")
    sending = [runner.send("same", caller_in(team), place_of(team), notice) for runner in runners]
    await asyncio.gather(*sending)

    assert [message.content for message in from_bot(team)] == ["Once."]


async def test_a_message_that_is_heard_twice_is_answered_once(model, team):
    heard = []

    async def note(message):
        heard.append(message)

    team.bot.add_listener(note, "on_message")
    model.will("Once.")
    await mention(team, "hello")

    team.bot.dispatch("message", heard[0])
    await team.env.settle()
    await all_done(team)

    assert (len(from_bot(team)), len(model.requests)) == (1, 1)


async def test_a_bot_leaves_stop_to_the_one_that_holds_the_job(team, other_bot):
    job = JobRecord(
        id="theirs", kind="turn", user_id="1", request={}, report=JobReport(place=place_of(team))
    )
    other = this_process(other_bot)
    await other.write(lambda session: add_job(session, job, other.id))

    await team.make_round("recovery")
    assert (await team.slash("stop"), from_bot(team)) == (None, [])

    await other.aclose()
    await team.make_round("recovery")
    assert "Interrupted" in from_bot(team)[0].content
    assert (await team.slash("stop")).content == "Nothing is running here."
