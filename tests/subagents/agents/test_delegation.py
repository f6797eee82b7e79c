"""The chat agent hands work to subagents."""

import asyncio
import json
from dataclasses import replace

import pytest

from subagents.agents.progress import Progress
from subagents.agents.team import Board
from tests.support.agents import (
    call,
    in_parallel,
    is_subagent,
    last_report,
    script,
    take_turn,
    task,
)
from tests.support.model_server import Fail, Say
from tests.support.team import until
from tests.support.tools import Person


@pytest.fixture
def api(make_repo):
    return make_repo("api", {"auth.py": "def login():\n    pass\n"})


def once(first, then="Reported."):
    """A subagent that makes one reply with tool calls, and then reports."""
    return lambda request: then if request.tool_results else first


class Crowd:
    """A subagent handler that counts how many requests are open at once."""

    def __init__(self, wait_for=1):
        self.now = self.most = 0
        self._wait_for = wait_for

    async def __call__(self, request):
        self.now += 1
        self.most = max(self.most, self.now)
        await until(lambda: self.most >= self._wait_for)
        await asyncio.sleep(0.05)
        self.now -= 1
        return Say("Found.", tokens=(100, 10))


async def test_a_commit_message_asked_for_in_chat_comes_from_the_cheap_model(
    each_model, api, new_context
):
    api.stage({"auth.py": "def log_in():\n    pass\n"})

    def answer(request):
        if "task" not in request.tools:
            return {"type": "refactor", "subject": "rename login"}
        return request.tool_results[0] if request.tool_results else asked

    asked, each_model.handler = call("sub_agent_git_commit_msg"), answer
    progress = Progress()

    result = await take_turn((await new_context()).listening(progress), "t", "commit message")

    assert "rename login" in result.text.lower() and result.usage.model_calls == 3
    assert each_model.requests[1].model in ("claude-haiku-4-5-20251001", "gpt-4o-mini")
    assert [(step.label, step.state) for step in progress.subagents] == [
        ("Git Commit", "completed")
    ]


async def test_five_explorers_run_at_once_and_are_summed_up(each_model, api, new_context):
    crowd, progress = Crowd(wait_for=5), Progress()
    script(each_model, in_parallel(*(task(f"find the part{n}") for n in range(5))), crowd)

    answer = await take_turn((await new_context()).listening(progress), "t", "look around")

    totals, *reports = last_report(each_model).split("\n\n")
    assert crowd.most == 5 and [it.partition("Report:\n")[2] for it in reports] == ["Found."] * 5
    assert totals.startswith("5 of 5 tasks completed.") and "550 tokens, $0.0" in totals
    assert answer.usage.model_calls == 7
    assert [(step.label, step.state, step.turn, step.max_turns) for step in progress.subagents] == [
        (f"Find Part{n}", "completed", 1, 15) for n in range(5)
    ]
    progress.clear_finished(300)
    assert len(progress.subagents) == 5
    progress.clear_finished(0)
    assert progress.subagents == []


@pytest.mark.parametrize(
    ("setting", "most"),
    [({"GOFER_MAX_CONCURRENT_SUBAGENTS": 2}, 2), ({"GOFER_ENABLE_PARALLEL_SUBAGENTS": "no"}, 1)],
)
async def test_the_others_wait_for_a_seat_across_separate_calls(
    model, set_env, new_context, setting, most
):
    set_env(**setting)
    crowd, states = Crowd(wait_for=most), set()
    progress = Progress(lambda: states.add(tuple(sorted(s.state for s in progress.subagents))))
    opening = in_parallel(task("a"), task("b"))
    opening.calls += [("subagent", {"prompt": "c"}), ("subagent", {"prompt": "d"})]
    script(model, opening, crowd)

    await take_turn((await new_context()).listening(progress), "t", "go")

    assert crowd.most == most and ("pending",) * (4 - most) + ("running",) * most in states


async def test_one_failure_does_not_sink_its_siblings(each_model, api, new_context):
    def subagent(request):
        if "job: fail" in request.text:
            return Fail(400, "no good")
        return once(call("read_file", path="api/auth.py"), "In auth.py.")(request)

    jobs = (task("job: fail"), task("job: read"), task("job: other", "explorer"), task(" "))
    script(each_model, in_parallel(*jobs), subagent)

    answer = await take_turn(await new_context(), "t", "go")

    totals, failed, unknown, blank, read = last_report(each_model).split("\n\n")
    assert answer.status == "success" and totals.startswith("1 of 4 tasks completed.")
    assert failed.startswith("[Task 1] explore (Job Fail): error.") and "no good" in failed
    assert read.startswith("[Task 2] explore (Job Read): completed.")
    assert "2 turns, 1 tool call (1 read_file)" in read
    assert read.endswith("\nRead: api/auth.py\nReport:\nIn auth.py.")
    assert "Try explore" in unknown and "empty" in blank


@pytest.mark.parametrize("arguments", [{}, task("a") | {"parallel_tasks": [task("b")]}])
async def test_task_takes_exactly_one_of_its_two_forms(model, new_context, arguments):
    model.will(call("task", **arguments), "Sorry.")

    await take_turn(await new_context(), "t", "go")

    assert "exactly one" in model.requests[1].tool_results[0]


@pytest.mark.parametrize(
    ("setting", "stateless", "typed"),
    [("", "claude-opus-4-1", "claude-haiku-4-5-20251001"), ("claude-x", "claude-x", "claude-x")],
)
async def test_only_the_stateless_subagent_falls_back_on_its_callers_model(
    model, set_env, new_context, setting, stateless, typed
):
    set_env(GOFER_SUBAGENT_MODEL=setting)
    model.will(call("subagent", prompt="one"), "1.", call("task", **task("two")), "2.", "Done.")

    await take_turn(replace(await new_context(), model="claude-opus-4-1"), "t", "a private aside")

    chat, first, _, second, _ = model.requests
    assert (chat.model, first.model, second.model) == ("claude-opus-4-1", stateless, typed)
    assert set(first.offered) == set(chat.offered) - {"subagent", "task"}
    assert "private aside" not in first.text


@pytest.mark.parametrize(("profile", "agent"), [("locked", "build"), ("open", "explore")])
async def test_a_subagent_cannot_write_where_its_caller_or_its_type_may_not(
    each_model, api, set_env, new_context, profile, agent
):
    set_env(GOFER_PROFILE=profile)
    attempts = call("write_file", path="api/new.py", content="x")
    attempts.calls += [("bash", {"command": "touch api/new.py"}), ("subagent", {"prompt": "write"})]
    script(each_model, call("task", **task("write it", agent)), once(attempts))

    answer = await take_turn(await new_context(), "t", "go")

    assert not (api.path / "new.py").exists() and answer.files_modified == ()
    assert len(each_model.requests) == 4
    assert not {"write_file", "edit_file", "bash", "subagent"} & set(each_model.requests[1].offered)


async def test_a_subagents_approval_reaches_the_caller_and_stops_its_clock(
    each_model, api, set_env, new_context, monkeypatch
):
    write = call("write_file", path="api/new.py", content="x = 1\n")
    script(each_model, call("task", **task("add the file", "build")), once(write))
    set_env(GOFER_SUBAGENT_TIMEOUT=100)
    loop, person = asyncio.get_running_loop(), Person()

    async def slow_person(request):
        monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 200)
        await asyncio.sleep(0.01)
        return await person(request)

    answer = await take_turn(replace(await new_context(), approver=slow_person), "t", "go")

    assert person.asked[0].agent == "Add File" and ": completed." in last_report(each_model)
    assert answer.files_modified == ("api/new.py",)


async def test_with_nobody_to_approve_the_answer_says_so(model, api, new_context):
    write = call("write_file", path="api/new.py", content="x")
    script(model, call("subagent", prompt="add it"), once(write))

    answer = await take_turn(await new_context(), "t", "go")

    assert answer.unapproved == ("write_file",) and "nobody to ask" in answer.notices[0]


async def test_running_out_of_time_fails_and_keeps_the_findings(
    model, api, set_env, new_context, monkeypatch
):
    set_env(GOFER_SUBAGENT_TIMEOUT=50)
    read = Say("Probably auth.py.", calls=[("read_file", {"path": "api/auth.py"})])
    script(model, call("task", **task("find it")), once(read, Say("Late.", delay=600)))
    turn = asyncio.create_task(take_turn(await new_context(), "t", "go"))
    await until(lambda: len(model.requests) == 3)

    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 50)
    await turn

    report = last_report(model)
    verdict, findings = report.split("Partial findings:\n")
    assert ": timed_out." in verdict and "GOFER_SUBAGENT_TIMEOUT" in verdict
    assert all(part in findings for part in ("Probably auth.py.", "def login"))


async def test_nesting_does_not_deadlock_on_one_seat(model, set_env, new_context):
    set_env(GOFER_MAX_SUBAGENT_DEPTH=3, GOFER_MAX_CONCURRENT_SUBAGENTS=1)
    fan_out, progress = in_parallel(task("left", "general"), task("right", "general")), Progress()
    script(model, fan_out, lambda r: once(fan_out)(r) if "task" in r.tools else "Leaf.")

    answer = await take_turn((await new_context()).listening(progress), "t", "go")

    assert answer.status == "success" and {s.state for s in progress.subagents} == {"completed"}
    assert [step.depth for step in progress.subagents] == [1, 2, 3, 3, 2, 3, 3] * 2


async def test_the_limit_on_calls_holds_across_parallel_children(model, set_env, new_context):
    set_env(GOFER_MAX_SUBAGENT_CALLS=3)
    script(model, in_parallel(*(task(f"job {n}") for n in range(5))), lambda request: "Found.")

    await take_turn(await new_context(), "t", "go")

    report = last_report(model)
    assert sum(map(is_subagent, model.requests)) == 3 and report.startswith("3 of 5 tasks")
    assert "GOFER_MAX_SUBAGENT_CALLS" in report.split("\n\n")[1]


async def test_a_subagent_stops_before_it_passes_its_tokens(model, set_env, new_context):
    set_env(GOFER_MAX_SUBAGENT_TOKENS=20_000)
    busy = Say("Still looking.", calls=[("read_notes", {})], tokens=(7000, 100))
    script(model, call("task", **task("find it")), lambda request: busy)

    await take_turn(await new_context(), "t", "go")

    report = last_report(model)
    assert ": error." in report and "14,200 tokens" in report
    assert "GOFER_MAX_SUBAGENT_TOKENS" in report and "Partial findings:" in report


async def test_the_operator_can_limit_subagents_tools_or_turn_them_off(model, set_env, new_context):
    set_env(GOFER_SUBAGENT_ALLOWED_TOOLS="Read, grep, bash", GOFER_SUBAGENT_DENIED_TOOLS="bash")
    model.will(call("subagent", prompt="go"), "Went.", "Done.", "Alone.")
    await take_turn(await new_context(), "t", "go")
    set_env(GOFER_MAX_SUBAGENT_DEPTH=0)

    await take_turn(await new_context(), "t", "go")

    assert sorted(model.requests[1].tools) == ["grep", "read_file"]
    assert "bash" in model.requests[3].tools and "task" not in model.requests[3].tools
    assert "turned off" in (await take_turn(await new_context(), "t", "@explore go")).error


async def test_siblings_share_a_board_that_no_other_run_sees(model, new_context):
    posted = []

    async def subagent(request):
        if request.tool_results:
            posted.append(True)
            return request.tool_results[0]
        if "post this" in request.text:
            return call("post_note", text="auth is in api")
        await until(lambda: posted)
        return call("read_notes")

    context = await new_context()
    script(model, in_parallel(task("post this"), task("read that")), subagent)
    await take_turn(context, "t", "go")
    assert last_report(model).endswith("Report:\nexplore (Post This): auth is in api")

    assert (await take_turn(context, "t", "@explore read that")).text == "No notes yet."


async def test_parallel_writers_cannot_overwrite_each_other(model, api, set_env, new_context):
    set_env(GOFER_PROFILE="open")

    def subagent(request):
        side = "left" if "job: left" in request.text else "right"
        write = call("write_file", path="api/new.py", content=side)
        return json.dumps([side, request.tool_results[0]]) if request.tool_results else write

    script(model, in_parallel(task("job: left", "build"), task("job: right", "build")), subagent)

    await take_turn(await new_context(), "t", "go")

    (report,) = [it for it in last_report(model).split("\n\n") if "\nChanged: api/new.py" in it]
    winner = json.loads(report.partition("Report:\n")[2])[0]
    assert (api.path / "new.py").read_text() == winner


async def test_a_bug_in_one_subagent_spares_the_others(model, new_context, monkeypatch, caplog):
    monkeypatch.setattr(Board, "read", None)
    jobs = in_parallel(task("job: break"), task("job: work"))
    script(model, jobs, lambda r: call("read_notes") if "job: break" in r.text else "Worked.")

    await take_turn(await new_context(), "t", "go")

    _, broken, sound = last_report(model).split("\n\n")
    assert "error. Gofer hit a bug (TypeError)." in broken and sound.endswith("\nWorked.")
    assert "Traceback" in caplog.text
