import asyncio
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from sqlalchemy import select, update

from subagents.agents.progress import Progress
from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue
from subagents.conversations.records import transcript
from subagents.jobs.presence import Presence
from subagents.store.processes import ProcessRow
from tests.support.agents import call, in_parallel, script, take_turn, task, unpaired_calls
from tests.support.chat import Held
from tests.support.model_server import Say
from tests.support.team import until

OTHER_PROCESS = """
import asyncio
from subagents import Caller, Engine, load_settings
from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue

async def main():
    context = await Engine(load_settings()).context(Caller(user_id="1", name="member"))
    run = turn_queue(context.engine).start(context, "thread", Message("rename the module"))
    await run.answer()

asyncio.run(main())
"""


async def test_stop_ends_requests_commands_and_approvals_and_history_stays_valid(
    each_model, make_repo, set_env, new_context
):
    set_env(GOFER_PROFILE="open")
    beat = make_repo("api").path / "beat"
    cancelled = []

    async def hang(what):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(what)

    def subagent(request):
        if "job: shell" in request.text:
            return call("bash", command="while true; do echo x >> api/beat; sleep 0.02; done")
        if "job: edit" in request.text:
            return call("write_file", path="api/asked.txt", content="x")
        thinking.append(True)
        return hang("request")

    thinking, progress = [], Progress()
    jobs = (task(f"job: {name}", "build") for name in ("shell", "edit", "think"))
    opening = in_parallel(*jobs)
    opening.calls.append(("read_file", {"path": "api/README.md"}))
    script(each_model, opening, subagent)
    context = await new_context()
    asks = replace(context.permissions, ask=context.permissions.narrowed(deny=["write_file"]).deny)
    context = replace(context, permissions=asks, approver=lambda request: hang("approval"))
    runs = turn_queue(context.engine)
    run = runs.start(context.listening(progress), "thread", Message("three things"))
    queued = runs.start(context, "thread", Message("and a fourth"))
    await until(lambda: thinking and beat.exists() and any(s.approvals for s in progress.subagents))

    assert runs.stop(None, "thread") == 2
    answer = await run.answer()

    assert (answer.status, (await queued.answer()).status) == ("stopped", "stopped")
    assert [(step.state, step.stopped) for step in progress.subagents] == [("error", True)] * 3
    assert answer.files_modified == ("api/beat",) and answer.usage.model_calls == 4
    await until(lambda: sorted(cancelled) == ["approval", "request"])
    size = beat.stat().st_size
    each_model.will(Say("Carrying on.", delay=0.1))
    assert (await take_turn(context, "thread", "go on")).text == "Carrying on."
    assert beat.stat().st_size == size
    last = each_model.requests[-1]
    assert not unpaired_calls(last) and len(last.tool_results) == 2 and "and a fourth" in last.text


async def test_stopping_a_queued_turn_lets_no_later_one_jump_the_queue(model, new_context):
    context, released = await new_context(), []

    async def answer(request):
        await until(lambda: released)
        return "Done."

    model.handler = answer
    first, second, third = (
        turn_queue(context.engine).start(context, "thread", Message(text)) for text in "abc"
    )

    second.stop()

    assert (await second.answer()).status == "stopped" and third.ahead == 1
    released.append(True)
    assert [(await run.answer()).status for run in (first, third)] == ["success", "success"]
    assert "Done." in model.requests[1].text


async def test_shutdown_and_a_cancelled_wait_both_store_the_turn_as_stopped(model, new_context):
    model.handler = lambda request: Say("Late.", delay=600)
    context = await new_context()
    waiting = asyncio.create_task(take_turn(context, "left", "one"))
    turn_queue(context.engine).start(context, "right", Message("two"))
    await until(lambda: len(model.requests) == 2)

    waiting.cancel()
    await asyncio.wait([waiting])
    assert [turn.status for turn in await transcript(context, "left")] == ["stopped"]
    await context.engine.aclose()

    assert [turn.status for turn in await transcript(await new_context(), "right")] == ["stopped"]


async def test_a_run_is_interrupted_only_once_its_process_is_dead(model, new_context):
    model.handler = lambda request: Say("Late.", delay=600)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    context = await new_context()
    with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS], stdout=-1, env=env) as other:
        try:
            await until(lambda: model.requests)
            assert [turn.status for turn in await transcript(context, "thread")] == ["running"]
        finally:
            other.kill()

    assert [turn.status for turn in await transcript(context, "thread")] == ["interrupted"]
    model.handler = lambda request: "Starting again."
    await take_turn(context, "thread", "go on")
    assert all(part in model.requests[-1].text for part in ("rename the module", "interrupted"))


async def test_a_run_on_another_machine_lives_as_long_as_it_gives_signs(
    model, tmp_path, set_env, monkeypatch, new_context
):
    set_env(GOFER_DATABASE_URL=os.environ.get("GOFER_DATABASE_URL", f"sqlite:///{tmp_path}/db"))
    set_env(GOFER_WORKER_TIMEOUT=2)
    model.handler = lambda request: Say("Late.", delay=600)
    there = await new_context()
    set_env(GOFER_HOME=tmp_path / "another machine")
    here = await new_context()
    database = here.database
    turn_queue(there.engine).start(there, "thread", Message("go"))
    await until(lambda: model.requests)

    def last_sign(session):
        return session.scalar(select(ProcessRow.alive_until))

    first = await database.read(last_sign)
    while await database.read(last_sign) == first:
        await asyncio.sleep(0.02)

    assert [turn.status for turn in await transcript(here, "thread")] == ["running"]
    monkeypatch.setattr(Presence, "register", lambda *_: None)
    await database.write(lambda session: session.execute(update(ProcessRow).values(alive_until=0)))
    assert [turn.status for turn in await transcript(here, "thread")] == ["interrupted"]


async def test_a_turn_waits_for_the_one_that_another_process_is_taking(model, new_context):
    held = model.handler = Held("The first answer.")
    here, there = await new_context(), await new_context()
    first = turn_queue(there.engine).start(there, "thread", Message("one"))
    await until(lambda: held.waiting)
    second = turn_queue(here.engine).start(here, "thread", Message("two"))
    await asyncio.wait([second.task], timeout=0.5)

    held.release()
    await asyncio.gather(first.answer(), second.answer())

    assert "The first answer." in model.requests[1].text
