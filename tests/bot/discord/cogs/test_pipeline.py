import asyncio
import sys

import pytest

from tests.support.clones import bind_channel
from tests.support.mirrors import admin_of
from tests.support.model_server import Fail, Say
from tests.support.pipelines import Jobs, pipeline_of
from tests.support.team import shown, until

CHAIN = {"a": "", "b": "a", "c": "b"}


@pytest.fixture
def api(make_repo):
    return make_repo("api", {".gofer/pipelines/nightly.yaml": pipeline_of(CHAIN)})


def latest(team):
    return team.channel.history()[-1]


async def begin(team, command="pipeline run", **options):
    with team.without_waiting():
        await team.member.slash(team.channel, command, **options)


async def test_a_pipeline_is_suggested_run_listed_and_resumed(api, model, team):
    jobs = Jobs(model, b=Fail(400, "No"))
    suggested = await team.member.autocomplete(team.channel, "pipeline run", "pipeline", "nig")
    assert [choice["value"] for choice in suggested] == ["api/nightly"]

    text = shown(await team.slash("pipeline run", pipeline="api/nightly"))
    assert text.startswith("❌ **jobs** failed · 1 completed, 1 failed, 1 skipped")
    assert "c · skipped\n-# b failed." in text
    assert "jobs · failed" in shown(await team.slash("pipeline list"))

    jobs.replies["b"] = Say("Ping @everyone")
    assert "Found c." in shown(await team.slash("pipeline resume"))
    assert jobs.asked == {"a": 1, "b": 2, "c": 1}
    other = await team.join("other").slash(team.channel, "pipeline status")
    assert "no run" in shown(other.response)


async def test_a_run_is_not_named_in_a_channel_that_sees_less(api, model, team):
    Jobs(model)
    await bind_channel(team, "api")
    run = shown(await team.slash("pipeline run", pipeline="nightly")).split()[-1]
    member, lobby = team.member, team.guild.create_text_channel("lobby")

    assert "jobs" in shown(await team.slash("pipeline list"))
    assert "jobs" not in shown((await member.slash(lobby, "pipeline list")).response)
    assert await member.autocomplete(lobby, "pipeline status", "run", "") == []
    assert "no run" in shown((await member.slash(lobby, "pipeline status")).response)
    assert "cannot see" in shown((await member.slash(lobby, "pipeline status", run=run)).response)


async def test_a_run_that_the_budget_stopped_goes_on_once_that_is_raised(api, model, team):
    Jobs(model)
    admin = admin_of(team)
    await admin.slash(team.channel, "settings budget", period="daily", dollars=0.0)
    assert "/settings budget raises" in shown(await team.slash("pipeline run", pipeline="nightly"))

    await admin.slash(team.channel, "settings budget", period="daily", dollars=1.0)

    assert "Found c." in shown(await team.slash("pipeline resume"))


async def test_inputs_reach_the_prompt_and_an_answer_never_pings(api, model, team):
    text = "name: p\ninputs: {a: , b: }\ntasks: [{name: t, prompt: '{{ a }}|{{ b }}|'}]\n"
    api.write({"ci/p.yml": text})
    model.will("Done, @everyone.")
    reply = await team.slash("pipeline run", pipeline="api/ci/p.yml", inputs="a=it's so b=“x y=z”")

    assert "it's so|x y=z|" in model.requests[0].text
    assert "Done" in shown(reply)
    assert "@everyone" not in shown(reply)


async def test_problems_are_shown_by_line_and_no_path_leaves_the_repository(api, team, tmp_path):
    api.write({".gofer/pipelines/bad.yaml": "name: p\ntasks:\n  - {name: a, prompt_file: /x.md}\n"})
    (tmp_path / "outside.yaml").write_text(pipeline_of(CHAIN))

    text = shown(await team.slash("pipeline run", pipeline="bad"))
    assert "api/.gofer/pipelines/bad.yaml:3: " in text
    for path in ("../outside.yaml", "api/../../outside.yaml"):
        assert "is outside" in shown(await team.slash("pipeline run", pipeline=path))


async def test_the_status_is_live_and_stop_ends_the_run(api, model, team, caplog):
    jobs = Jobs(model, held="b")
    await begin(team, pipeline="nightly")
    await until(lambda: team.channel.history() and "b · running · turn 1/" in shown(latest(team)))
    await team.member.click(latest(team), label="Stop")

    text = shown(latest(team))
    assert text.startswith("⏹️ **jobs** stopped · 1 completed, 1 pending, 1 stopped")
    assert "Stopped by member" in text
    assert "Traceback" not in caplog.text
    assert (jobs.asked, latest(team).components) == ({"a": 1, "b": 1}, [])


async def test_a_write_asks_in_the_channel(api, model, team):
    api.write({".gofer/pipelines/nightly.yaml": pipeline_of({"a": ""}, "build")})
    Jobs(model, a=Say(calls=[("write_file", {"path": "api/new.txt", "content": "New.\n"})]))
    await begin(team, pipeline="nightly")
    await until(lambda: team.channel.history() and "+New." in shown(latest(team)))
    assert not (api.path / "new.txt").exists()
    await team.member.click(latest(team), label="Allow")

    assert (api.path / "new.txt").read_text() == "New.\n"
    assert shown(team.channel.history()[0]).startswith("✅")


async def test_after_a_restart_the_run_is_finished_and_its_report_posted(api, model, team):
    jobs = Jobs(model, held="b")
    await begin(team, pipeline="nightly")
    await until(lambda: jobs.asked["b"])
    await team.bot.background.aclose()
    jobs.held.clear()
    await team.restart()
    await until(lambda: "Found c." in shown(latest(team)))
    await team.env.settle()

    assert jobs.asked == {"a": 1, "b": 2, "c": 1}
    await team.restart()
    assert len(team.channel.history()) == 1


async def test_a_bot_with_nothing_to_recover_never_loads_dbos(new_context):
    await ((await new_context()).database).read(lambda session: None)
    script = """
import asyncio, sys, simcord, bot
async def main():
    async with simcord.run(bot.create_bot(), settle_timeout=120):
        pass
asyncio.run(main())
sys.exit("dbos" in sys.modules or "subagents.jobs.runner" not in sys.modules)
"""
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script)
    assert await process.wait() == 0
