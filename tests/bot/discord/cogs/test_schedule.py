import asyncio
from datetime import UTC, datetime, timedelta

import discord
import pytest
from sqlalchemy import delete, update

from subagents import Caller
from subagents.schedules import records
from subagents.schedules.firings import take_time
from subagents.store.jobs import JobRow
from subagents.store.schedules import ScheduleRow
from tests.released import story
from tests.support.agents import call, script, task
from tests.support.clones import posts
from tests.support.mirrors import admin_of, mirror_of
from tests.support.model_server import Fail, Say
from tests.support.pipelines import Jobs, pipeline_of
from tests.support.projects import propose
from tests.support.reading import searcher
from tests.support.schedules import let_pass, schedule
from tests.support.team import running_team, shown, until

WRITE = Say(calls=[("write_file", {"path": "api/new.txt", "content": "New.\n"})])
QUARTERLY = "1,16,31,46 0 1 1 *"


@pytest.fixture
def api(make_repo):
    return make_repo("api", {".gofer/pipelines/nightly.yaml": pipeline_of({"a": ""}, "build")})


def posted(team):
    return list(map(shown, posts(team.channel)))


async def stored(team):
    return await records.all_schedules(team.bot.engine.database)


async def said(team, member, command, channel=None, **options):
    return shown((await member.slash(channel or team.channel, command, **options)).response)


async def test_a_prompt_is_previewed_saved_run_once_and_removed(api, model, team):
    preview = await team.slash("schedule add", when="thu 0:01", text="What is new?")
    first = int(team.env.now().timestamp()) + 60
    assert all(f"<t:{first + week * 7 * 86400}:F>" in shown(preview) for week in range(3))
    assert await stored(team) == []

    await team.member.click(preview, label="Save")
    [saved] = await stored(team)
    model.will("Nothing much, @everyone and <@123456789012345678>.", "Truly.")
    await let_pass(team, minutes=2)
    await team.restart()
    await let_pass(team, minutes=6)

    [answer] = posts(team.channel)
    assert shown(answer).startswith(f"-# ⏰ `{saved.id}` · prompt: What is new?\nNothing much")
    assert (answer.mentions, answer.mention_everyone, len(model.requests)) == ([], False, 1)
    assert "Thu at 00:01, UTC time" in shown(await team.slash("schedule list"))

    await team.member.send(team.channel, f"{team.bot.user.mention} Really?", reply_to=answer)
    assert "Nothing much" in model.requests[1].text

    assert "Removed" in shown(await team.slash("schedule remove", schedule=saved.id.upper()))
    assert await stored(team) == []


async def test_an_unclear_time_gets_a_question_and_nothing_is_saved_before_the_answer(api, team):
    asked = await team.slash("schedule add", when="weekly at 9am", what="gitstatus")
    standup = await team.slash("standup", schedule="Fridays at 4:30")
    assert all(shown(one).startswith("**Which do you mean?**") for one in (asked, standup))
    assert await stored(team) == []

    await team.member.click(asked, label="Save Tue at 09:00")
    await team.member.click(standup, label="Save Fri at 16:30")

    saved = {one.work.kind: one.timetable.cron for one in await stored(team)}
    assert saved == {"gitstatus": "0 9 * * 2", "standup": "30 16 * * 5"}
    widest = await team.slash("schedule add", when="weekly at 3", what="gitstatus")
    assert "10. Fri at 03:00" in shown(widest)


@pytest.mark.parametrize("in_thread", [False, True])
async def test_a_scheduled_prompt_has_a_conversation_that_only_a_reply_joins(
    api, model, team, in_thread
):
    place, mention = team.channel, team.bot.user.mention
    if in_thread:
        made = await team.bot.get_channel(place.id).create_thread(name="talk")
        await made.add_user(discord.Object(team.member.id))
        await team.env.settle()
        place = next(one for one in place.threads if one.id == made.id)
    await schedule(team, text="What is new?", channel=place)
    model.will("Noted the plum.", "A pear fell.", "Yes.", "Truly.")
    await team.member.send(place, f"{mention} Remember the plum")
    await let_pass(team, minutes=2)
    answer = place.last_message

    await team.member.send(place, f"{mention} Still there?")
    await team.member.send(place, f"{mention} Really?", reply_to=answer)

    heard = [("plum" in one.text, "A pear fell" in one.text) for one in model.requests[1:]]
    assert heard == [(False, False), (True, False), (False, True)]


async def test_a_time_that_a_long_outage_missed_is_told_once(api, team):
    id = await schedule(team, "thu 0:01", what="gitstatus", quiet=True)
    await team.bot.background.aclose()
    await team.env.advance_time(4 * 3600)

    await team.restart()
    await until(lambda: posted(team))
    await let_pass(team, minutes=11)

    [told] = posted(team)
    assert told.startswith(f"⚠️ **Missed** `{id}`")
    assert [one.failures for one in await stored(team)] == [0]


async def test_a_quiet_schedule_speaks_only_when_there_is_something_to_say(api, model, team):
    await schedule(team, QUARTERLY, text="Anything wrong?", quiet=True)
    for what in ("gitstatus", "review"):
        await schedule(team, QUARTERLY, what=what, quiet=True)
    model.will("**Nothing.**")
    await let_pass(team, minutes=2)
    assert posted(team) == []
    assert "answer only NOTHING" in model.requests[0].text
    assert [one.failures for one in await stored(team)] == [0, 0, 0]

    await team.slash("schedule remove", schedule=(await stored(team))[2].id)
    api.write({"notes.txt": "Not committed.\n"})
    model.will("Nothing is committed.")
    await let_pass(team, minutes=15)

    assert len(posted(team)) == 2


@pytest.mark.parametrize("tried", [call("git_show", rev="gone"), call("task", **task("look"))])
async def test_silence_after_a_failure_is_a_failure(api, model, team, tried):
    await schedule(team, QUARTERLY, text="Anything urgent?", quiet=True)
    script(model, tried, lambda _: Fail(400, "Refused"), "NOTHING")

    await let_pass(team, minutes=2)

    assert "had nothing to tell, but" in posted(team)[0]
    assert [one.failures for one in await stored(team)] == [1]


async def test_silence_with_a_notice_is_broken(api, model, team):
    await schedule(team, QUARTERLY, text="Anything urgent above?", quiet=True)
    await team.member.send(team.channel, "Production is down")
    model.will(call("read_channel"), "NOTHING")

    await let_pass(team, minutes=2)

    assert "Message Content" in posted(team)[-1]


async def test_it_asks_nobody_pauses_after_three_failures_and_its_creator_resumes_it(
    api, model, team
):
    id = await schedule(team, QUARTERLY, text="Write it down.")
    model.will(WRITE, "Done.", Fail(400, "No"), Fail(400, "No"))
    for _ in range(4):
        await let_pass(team, minutes=15)

    first, _, _, pause = posts(team.channel)
    assert "write\\_file needed an approval, and a schedule asks nobody" in shown(first)
    assert not (api.path / "new.txt").exists()
    assert "**Paused**" in shown(pause)
    assert [user.id for user in pause.mentions] == [team.member.id]

    refused = await admin_of(team).click(pause, label="Resume")
    assert "Only its creator" in shown(refused.response)
    assert "**Resumed**" in shown((await team.member.click(pause, label="Resume")).response)
    assert "not paused" in shown(await team.slash("schedule resume", schedule=id))
    assert len(posts(team.channel)) == 4


async def test_a_run_has_the_permissions_and_the_budget_of_that_moment(api, model, team):
    await schedule(team, QUARTERLY, text="Look around.")
    admin = admin_of(team)
    await admin.slash(team.channel, "settings profile", profile="locked")
    model.will("Looked.")
    await let_pass(team, minutes=2)
    assert "write_file" not in model.requests[0].tools

    await admin.slash(team.channel, "settings budget", period="daily", dollars=0.0)
    await let_pass(team, minutes=15)

    assert ("budget" in posted(team)[-1], len(model.requests)) == (True, 1)


async def test_a_creator_who_left_or_lost_the_role_runs_nothing(api, model, team):
    leaver, demoted = team.join("leaver"), team.join("demoted")
    for member in (leaver, demoted):
        await schedule(team, by=member, text="Look around.")
    team.guild.remove_member(leaver)
    team.env.backend.guilds[team.guild.id].members[demoted.id].role_ids.clear()

    await let_pass(team, minutes=2)

    assert model.requests == []
    assert sorted(text.partition("its creator ")[2] for text in posted(team)) == [
        "has left this server.",
        "may no longer use me here.",
    ]


async def test_others_run_it_as_themselves_and_only_a_moderator_removes_it(api, model, team):
    id, other = await schedule(team, text="Look around."), team.join("other")
    lobby = team.guild.create_text_channel("lobby")
    model.will("Looked.")

    assert "Looked." in await said(team, other, "schedule run", schedule=id)
    assert f'from="other" id="{other.id}"' in model.requests[0].text
    assert "Only its creator" in await said(team, other, "schedule remove", schedule=id)
    assert "has no schedule" in await said(team, other, "schedule run", lobby, schedule=id)
    listed = await said(team, team.member, "schedule list", lobby)
    assert (id in listed, "Look around" in listed) == (True, False)
    [choice] = await other.autocomplete(team.channel, "schedule run", "schedule", "look")
    assert "Removed" in await said(team, admin_of(team), "schedule remove", schedule=choice["name"])


async def test_a_pipeline_asks_nobody_and_a_quiet_one_can_say_nothing(api, model, team):
    await schedule(team, QUARTERLY, what="pipeline", text="nightly", quiet=True)
    jobs = Jobs(model, a=Say("NOTHING"))
    await let_pass(team, minutes=2)
    assert (jobs.asked, posted(team)) == ({"a": 1}, [])

    jobs.replies["a"] = WRITE
    await let_pass(team, minutes=15)

    [report] = posted(team)
    assert report.startswith("❌ **jobs** failed")
    assert (await stored(team))[0].failures == 1


async def test_a_restart_repeats_no_prompt_and_finishes_a_pipeline_without_asking(api, model, team):
    await schedule(team, what="pipeline", text="nightly")
    await schedule(team, text="Do job-chat.")
    jobs = Jobs(model, held=["a", "chat"])
    team.env.backend.clock.advance(90)
    team.bot.background.rounds.make_soon("schedules")
    await until(lambda: jobs.asked["a"] and jobs.asked["chat"])
    await team.bot.background.aclose()
    jobs.replies["a"] = WRITE
    jobs.held.clear()

    await team.restart()
    await until(lambda: any("**jobs** failed" in text for text in posted(team)))
    await team.env.settle()

    assert jobs.asked["chat"] == 1
    assert sum("It is not repeated" in text for text in posted(team)) == 1


@pytest.mark.parametrize(("hours", "number"), [(2.9, 1), (3.1, 0)])
async def test_after_an_outage_it_is_up_to_three_hours_late(api, team, hours, number):
    await schedule(team, what="standup")
    await team.bot.background.aclose()
    team.env.backend.clock.advance(hours * 3600)

    await team.restart()

    assert len(posted(team)) == number


async def test_a_time_is_taken_once_whatever_the_clocks_do(api, team):
    id = await schedule(team, "daily 02:30 Europe/Berlin", what="inbox")
    database = team.bot.engine.database
    due = datetime(2026, 10, 25, 0, 30, tzinfo=UTC)

    def take(now):
        return database.write(lambda session: take_time(session, id, now))

    first, second = await asyncio.gather(take(due), take(due))
    assert (str(int(due.timestamp())) in first, second) == (True, None)

    await database.write(lambda session: session.execute(delete(JobRow)))
    # The clocks go back, and it is 02:30 once more; then this machine's own clock is set back.
    for hours in (1, 0, -24):
        assert await take(due + timedelta(hours=hours)) is None


async def test_scheduled_runs_count_against_the_rate_limit(api, model, set_env):
    set_env(GOFER_RUNS_PER_MINUTE=1)
    model.handler = lambda request: "Looked."
    async with running_team() as team:
        for text in ("Look left.", "Look right."):
            await schedule(team, text=text)
        await let_pass(team, minutes=2)

        assert sorted("limit of 1 run a minute" in text for text in posted(team)) == [False, True]
    assert len(model.requests) == 1


async def test_what_cannot_run_is_refused_before_it_is_saved(api, team, monkeypatch):
    for options, told in (
        ({"when": "whenever", "text": "Hi"}, "can't read"),
        ({}, "Use it to give the prompt"),
        ({"text": "Hi"}, "API"),
        ({"what": "pipeline", "text": "daily"}, "no pipeline"),
        ({"what": "pipeline", "text": "nightly", "inputs": "x=1"}, "input"),
        ({"what": "inbox", "inputs": "x=1"}, "Only a pipeline"),
        ({"what": "standup", "timezone": "Mars"}, "not a time zone"),
    ):
        reply = await team.slash("schedule add", **{"when": "9am"} | options)
        assert (told in shown(reply), reply.components) == (True, []), shown(reply)

    monkeypatch.setattr(records, "MOST_IN_A_CHANNEL", 1)
    early = await team.slash("schedule add", when="8am", what="inbox")
    await schedule(team, what="inbox")
    assert "which is the most" in shown(await team.slash("schedule add", when="9", what="inbox"))
    await team.member.click(early, label="Save")
    assert len(await stored(team)) == 1


async def test_forgetting_retention_and_a_deleted_channel_end_schedules(api, team):
    gone, lobby = team.join("gone"), team.guild.create_text_channel("lobby")
    await schedule(team, "9am", by=gone, what="gitstatus")
    await schedule(team, "9am", channel=lobby, what="gitstatus")
    old, kept = [await schedule(team, when, what="gitstatus") for when in ("10am", "11am")]
    pause = update(ScheduleRow).filter_by(id=old).values(paused_at=team.env.now() - timedelta(999))
    await team.bot.engine.database.write(lambda session: session.execute(pause))

    operator = await team.bot.engine.context(Caller(user_id="operator", name="operator"))
    await operator.engine.retention.forget(
        operator, guild_id=None, user_id=str(gone.id), confirmed=True
    )
    await team.bot.get_channel(lobby.id).delete()
    await team.env.settle()
    await team.make_round("cleanup")

    assert [one.id for one in await stored(team)] == [kept]


async def test_a_review_of_no_repository_is_not_saved(api, model, team):
    reply = await team.slash("schedule add", when="9am", what="review", text="nonesuch")

    assert ("nonesuch" in shown(reply), reply.components) == (True, [])


async def test_each_errand_and_the_inbox_is_shown_as_by_its_command(api, model, team):
    api.stage({"hooks.py": "retry()\n"})
    for what, text, reply, told in (
        ("review", "api", {"findings": []}, "No findings"),
        ("commit-msg", "", story.DRAFT, story.DRAFT["subject"]),
        ("summarize", "A text.", {"summary": "It is short."}, "It is short."),
        ("explain", "KeyError", {"explanation": "No key.", "fix": "Add it."}, "No key."),
        ("inbox", "", None, "forge"),
    ):
        id = await schedule(team, what=what, text=text)
        model.will(*filter(None, [reply]))

        assert told in shown(await team.slash("schedule run", schedule=id))


async def test_a_quiet_inbox_comes_once_a_pull_request_waits(on_github, team):
    await mirror_of(team.bot.engine, on_github.url)
    await schedule(team, QUARTERLY, what="inbox", quiet=True)
    await let_pass(team, minutes=2)
    assert posted(team) == []

    propose(on_github, "refunds")
    await team.member.click(await team.slash("prs"), label="Refresh")
    await let_pass(team, minutes=15)

    [inbox] = posts(team.channel)
    assert ("Work on refunds" in shown(inbox), inbox.mentions) == (True, [])


async def test_a_result_that_the_channel_refuses_goes_to_its_creator(api, model, team):
    await schedule(team, what="search", text="Which jobs are there?")
    model.handler = searcher(["jobs"], "jobs")
    path = f"/channels/{team.channel.id}/messages"
    team.env.inject_error("POST", path, status=403, code=50013)

    await let_pass(team, minutes=7)

    assert (posted(team), (await stored(team))[0].failures) == ([], 1)
    assert "nightly.yaml" in shown(team.member.user.dm_channel.last_message)
