"""An outside agent as a subagent: who can call it, what it remembers, and how its run is told."""

import asyncio
import json
from dataclasses import replace

import pytest

from subagents.agents.types import BUILT_IN
from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue
from subagents.core.approvals import Verdict
from subagents.core.events import Planned, Reasoned, TextArrived, ToolFinished, ToolStarted
from subagents.inputs.material import from_bytes
from subagents.settings.agents import TAKEN_NAMES
from tests.support.agents import call, in_parallel, last_report, take_turn, task
from tests.support.mirrors import mirror_of
from tests.support.outside import processes_naming, robot_does
from tests.support.pipelines import pipeline_of, write
from tests.support.reading import PNG
from tests.support.team import until
from tests.support.tools import only

RECALLS = 'say([len(session["prompts"]), prompt.partition("<earlier>")[2].partition("</")[0]])'
TOKEN = "ghp_" + "a1B2" * 9


async def test_the_chat_agent_hands_it_a_task_and_gets_the_facts(run, model):
    model.will(call("task", agent_type="robot", task="Change app.py"), "It is changed.")

    answer = await run('write("app.py", "new"); say("I changed ten files.")', text="change it")

    assert "robot: The team's own coding agent." in json.dumps(model.requests[0].body["tools"])
    assert "Changed: api/app.py\nReport:\nI changed ten files." in last_report(model)
    assert answer.files_modified == ("api/app.py",)


async def test_two_run_side_by_side_and_each_call_of_the_model_is_a_turn(run, model):
    tasks = in_parallel(task("one", "robot", max_turns=2), task("two", "robot"))
    model.handler = lambda request: tasks if request.tools and not request.tool_results else "Fine."

    await run('[model() for _ in range(3)]; say("Done.")', text="go")

    assert "1 of 2 tasks completed" in last_report(model)
    assert "used all 2 turns" in last_report(model)


def test_it_works_for_a_pipeline_and_in_the_terminal_where_undo_takes_it_back(api, gofer):
    robot_does('write("app.py", prompt.rpartition("\\n")[2]); say("Done.")')
    write({"one.yaml": pipeline_of({"fix": ""}, type="robot")})

    [done] = gofer("pipeline", "run", "one.yaml", "--json").json["tasks"]
    assert (done["result"], (api.path / "app.py").read_text()) == ("Done.", "Do job-fix.")

    ran = gofer("--task", "@robot again")
    assert (ran.code, ran.json["metadata"]["files_modified"]) == (0, ["api/app.py"])
    gofer("undo", "--yes")
    assert (api.path / "app.py").read_text() == "Do job-fix."


async def test_its_plan_reasoning_and_calls_become_events_with_no_secret(run):
    events = []

    answer = await run(
        f"""
        plan(Read="completed", Edit="in_progress", Test="pending")
        think("The token {TOKEN[:20]}"); think("{TOKEN[20:]} leaks.\\n\\nSo I hide it.")
        say("I will look.")
        call = begin("Preparing", "read", status="pending", rawInput={{}})
        update("tool_call_update", toolCallId=call, title="Read app.py", rawInput={{"a": 1}})
        end(call, text="{TOKEN}")
        end(begin("mcp__gofer__git_log", "other"))
        begin("sleep 9")
        update("a_kind_from_the_future")
        say("It is {TOKEN[:20]}"); say("{TOKEN[20:]} indeed.")
        """,
        change=lambda context: context.listening(events.append),
    )

    def told(kind):
        return [event for event in events if isinstance(event, kind)]

    assert answer.text == told(TextArrived)[-1].text == "It is [redacted] indeed."
    assert list(map(str, told(Planned))) == ["plan 1/3: Edit"]
    assert [each.text for each in told(Reasoned)] == [
        "The token [redacted] leaks.",
        "So I hide it.",
    ]
    assert [each.summary for each in told(ToolStarted)] == ["Read app.py", "sleep 9"]
    assert [(each.tool, each.status) for each in told(ToolFinished)] == [
        ("read", "ok"),
        ("execute", "stopped"),
    ]
    assert TOKEN[:20] not in repr(events)


async def test_it_reloads_its_session_and_is_told_only_what_it_missed(each_sandbox, run, model):
    model.will("It is a rounding error.")

    first = await run(RECALLS, "reloads")
    await run(RECALLS, text="why is it red?")
    second = await run(RECALLS)
    third = await run(RECALLS)
    elsewhere = await run(RECALLS, key="another thread")

    missed = "\nmember wrote: why is it red?\nThe answer: It is a rounding error.\n"
    told = [json.loads(answer.text) for answer in (first, second, third, elsewhere)]
    assert told == [[1, ""], [2, missed], [3, ""], [1, ""]]


@pytest.mark.parametrize("traits", [(), ("reloads",)])
async def test_one_that_cannot_reload_is_told_the_conversation(run, traits):
    await run('sh("rm -f ~/*"); say("Call it Tulip.")', *traits, text="@robot name it")

    count, earlier = json.loads((await run(RECALLS)).text)

    assert (count, earlier) == (1, "\nmember wrote: @robot name it\nThe answer: Call it Tulip.\n")


async def test_a_caller_who_sees_or_may_do_less_shares_no_home_with_others(make_repo, run):
    make_repo("payroll")
    await run('sh("echo pay > ~/note"); say("Pay is 9.")', "reloads", text="@robot see payroll")
    script = 'say([sh("cat ~/note 2>/dev/null"), "Pay is 9" in prompt])'

    bound = await run(script, change=lambda context: replace(context, scope=only(context, "api")))
    locked = await run(
        script,
        change=lambda context: replace(context, permissions=context.permissions.narrowed("locked")),
    )
    same = await run(script)

    told = [json.loads(answer.text) for answer in (bound, locked, same)]
    assert told == [["", False], ["", True], ["pay", False]]


async def test_forgetting_a_person_deletes_what_it_kept(run, new_context):
    await run('say("Done.")', "reloads")
    context = await new_context()
    homes = context.settings.home / "agent-homes"
    assert list(homes.iterdir())

    await context.engine.retention.forget(context, guild_id=None, user_id="1", confirmed=True)

    assert list(homes.iterdir()) == []


async def test_among_many_mirrors_it_stays_in_the_one_that_was_named(api, make_repo, run, engine):
    api.path.rename(api.path.parents[1] / "moved")
    for name in ("app", "docs", "sdk", "web"):
        await mirror_of(engine, make_repo(f"../{name}"))
    script = 'say(sh("basename $PWD; ls .."))'

    unnamed = await run(script)
    named = await run(script, text="@robot fix web")
    later = await run(script, text="@robot and update the docs")

    assert "Say which repository it should work in: app, docs, sdk, web" in unnamed.error
    assert (named.text, later.text) == ("web\nweb", "web\ndocs\nweb")


@pytest.mark.parametrize("words", ["use tabs", "@robot use tabs"])
async def test_a_message_steers_it_at_the_end_of_its_step(api, new_context, words):
    robot_does("""
        import time
        if len(session["prompts"]) == 1:
            step = begin("A long step")
            while not os.path.exists("go on"):
                time.sleep(0.02)
            end(step)
            wait_for_cancel()
            stop = "cancelled"
        else:
            say(f"I heard: {prompt}")
    """)
    events = []
    context = (await new_context()).listening(events.append)
    queue = turn_queue(context.engine)
    first = queue.start(context, "thread", Message("@robot indent it"))
    await until(lambda: any(isinstance(event, ToolStarted) for event in events))

    second = queue.start(context, "thread", Message(words), steers=True)
    await until(lambda: first.inbox.waiting)
    (api.path / "go on").touch()

    answer = await first.answer()
    assert (
        answer.status == "success" and "I heard: <message" in answer.text and words in answer.text
    )
    assert (await second.answer()).has_joined


async def test_stop_ends_every_process_and_keeps_the_edits(
    each_sandbox, api, new_context, tmp_path
):
    api.write({"src/a.py": "old"})
    robot_does("""
        write("src/a.py", "half done")
        subprocess.Popen(["tail", "-f", SCRIPT], stdout=subprocess.DEVNULL, start_new_session=True)
        say("Working on it. ")
        begin("Waiting")
        input()
    """)
    events = []
    context = (await new_context()).listening(events.append)
    turn = turn_queue(context.engine).start(context, "thread", Message("@robot go"))
    await until(lambda: any(getattr(event, "summary", "") == "Waiting" for event in events))

    turn.stop()
    answer = await turn.answer()

    assert (answer.status, answer.files_modified) == ("stopped", ("api/src/a.py",))
    assert answer.checkpoint and processes_naming(tmp_path / "robot") == []


async def test_waiting_for_a_person_does_not_count_against_its_time(run, set_env):
    set_env(GOFER_PROFILE="standard", GOFER_SUBAGENT_TIMEOUT=6)

    async def slow_person(request):
        await asyncio.sleep(0 if request.summary.startswith("Start") else 6.1)
        return Verdict("denied" if request.summary == "Deploy" else "allowed")

    answer = await run(
        'say(ask(title="Deploy"))', change=lambda context: replace(context, approver=slow_person)
    )

    assert (answer.text, answer.declined) == ("reject_once", ("Deploy",))


async def test_it_is_told_when_it_cannot_see_an_image(new_context):
    robot_does("say(len(blocks))")
    message = Message("@robot look", (from_bytes("screen.png", PNG),))

    answer = await take_turn(await new_context(), "thread", message)

    assert (answer.text, answer.notices) == (
        "1",
        ("robot cannot see images, so it was sent none.",),
    )


def test_no_outside_agent_can_take_a_built_in_name():
    assert set(BUILT_IN) < set(TAKEN_NAMES)
