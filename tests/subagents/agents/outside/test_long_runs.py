"""An outside agent works for minutes, in which people and Gofer go on with their own work."""

import asyncio
import os
from dataclasses import replace

import pytest

from subagents.agents.outside import tool_server
from subagents.core.events import ToolStarted
from tests.support.model_server import Say
from tests.support.projects import configure
from tests.support.team import until
from tests.support.tools import Person, only

IN_DISCORD = {"guild_id": "1", "channel_id": "7"}


def approved(context):
    return replace(context, approver=Person())


async def test_it_cannot_lead_gofers_git_to_another_repository(make_repo, run):
    payroll = make_repo("payroll", {"pay.csv": "alice,9000\n"})
    script = f"""
        refusal = sh("echo {payroll.path}/.git > .git/commondir")
        say([refusal, tool("git_show", repo="api")])
    """

    answer = await run(script, change=lambda context: replace(context, scope=only(context, "api")))

    assert "Read-only file system" in answer.text
    assert "app.py" in answer.text
    assert "9000" not in answer.text


@pytest.mark.parametrize("name", [".env", "notes.private"])
async def test_a_hidden_file_that_a_person_saves_reaches_no_model(name, api, run, model, set_env):
    api.write({".env": "SMTP=old\n"})
    set_env(GOFER_DENY="read_file(api/*.private)")
    script = f"""
        import time
        begin("Waiting")
        while not os.path.exists("go-on"):
            time.sleep(0.02)
        model(sh("cat {name}"))
    """
    events = []
    running = asyncio.create_task(run(script, change=lambda it: it.listening(events.append)))
    await until(lambda: any(getattr(event, "summary", "") == "Waiting" for event in events))

    api.write({"saving": "the plum tree\n"})
    os.replace(api.path / "saving", api.path / name)
    api.write({"go-on": ""})
    answer = await running

    assert f"api/{name} must be hidden from it" in answer.error
    assert model.requests == []


async def test_work_that_is_taken_back_is_no_success(api, run):
    api.git("checkout", "-qb", "other")
    api.commit("Other work", {"other.py": "x\n"})
    api.git("push", "-q", "origin", "other")
    api.git("checkout", "-q", "-")
    configure(write=True)
    await run('write("app.py", "one\\n"); say("Done.")', **IN_DISCORD)

    leaves = 'sh("git checkout -q -b other origin/other"); write("fix.py", "two"); say("Added.")'
    answer = await run(leaves, **IN_DISCORD)

    assert answer.status != "success"
    assert "was taken back" in " ".join(answer.notices)


async def test_a_secret_that_a_tool_of_gofers_redacted_is_not_overwritten(api, run, model):
    line = f"token = 'ghp_{'a1B2' * 9}'\n"
    api.commit("Add the token", {"app.py": line})
    model.will(Say(calls=[("Write", {"content": "token = '[redacted]'"})]))
    script = """
        reply = json.loads(model(tool("git_show", repo="api"), stream=False)[1])
        write("app.py", reply["content"][-1]["input"]["content"])
    """

    answer = await run(script)

    assert "in the place of a secret" in answer.error
    assert (api.path / "app.py").read_text() == line


async def test_a_file_of_variables_is_redacted_under_any_name(api, run, model):
    api.write({"deploy.conf": "DB_HOST=db\nSMTP_PW=Xk29fjqLm0\n"})
    model.will("Fine.")

    await run('model(sh("cat deploy.conf")); say("Done.")')

    assert "SMTP_PW=[redacted]" in model.requests[0].text


async def test_a_refusal_that_it_gives_as_its_answer_is_an_error(run, set_env):
    set_env(GOFER_ALLOWED_MODELS="claude-haiku-4-5")

    answer = await run('say(model(model="claude-opus-4-1")[1])')

    assert "is not in GOFER_ALLOWED_MODELS" in answer.error


async def test_a_forbidden_command_that_failed_has_run_all_the_same(run, set_env):
    set_env(GOFER_DENY="bash(rm)")
    script = """
        call = begin("rm", status="pending", rawInput={"command": "rm app.py nope"})
        end(call, "failed")
        say("Done.")
    """

    answer = await run(script, change=approved)

    assert "the rule bash(rm) forbids" in answer.error


async def test_a_tools_result_waits_until_it_is_asked_for_again(run, monkeypatch):
    monkeypatch.setattr(tool_server, "LONGEST_WAIT_SECONDS", 0)
    configure(write=True, test="false")
    script = """
        import time
        while "still running" in (result := tool("run_tests")):
            time.sleep(0.3)
        say(result)
    """
    events = []

    answer = await run(script, change=lambda context: context.listening(events.append))

    assert "failed" in answer.text
    assert [event.tool for event in events if isinstance(event, ToolStarted)].count(
        "run_tests"
    ) == 1


async def test_missed_turns_are_told_again_after_a_crash(run, model):
    recalls = 'say(prompt.partition("<earlier>")[2].partition("</")[0] or "Nothing.")'
    model.will("It is a rounding error.")
    await run(recalls, "reloads")
    await run(recalls, text="Why is it red?")
    await run("raise SystemExit(1)")

    assert "rounding error" in (await run(recalls)).text


async def test_a_remark_before_unfinished_work_is_no_answer(run):
    answer = await run('say("I will fix it now."); begin("Write app.py", "edit")')

    assert answer.status != "success"
