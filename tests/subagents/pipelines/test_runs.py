import asyncio
import json
import re
import threading
from dataclasses import replace

import pytest

from subagents.base.errors import UsageError
from subagents.core.approvals import Verdict
from subagents.pipelines.builder import create_pipeline
from subagents.pipelines.loading import load_pipeline
from subagents.pipelines.runs.history import find_run, recent_runs, run_status
from subagents.pipelines.runs.hosting import resume_run, run_pipeline
from subagents.pipelines.runs.records import stored_plan
from tests.support.agents import call
from tests.support.mirrors import mirror_of
from tests.support.model_server import Fail, Say
from tests.support.pipelines import Jobs, pipeline_of, write
from tests.support.projects import COMMIT
from tests.support.repos import Repo
from tests.support.team import until
from tests.support.tools import Person, with_mirror

WRITE = Say(calls=[("write_file", {"path": "made.txt", "content": "made\n"})])


def jobs_pipeline(after, type="explore"):
    write({"jobs.yaml": pipeline_of(after, type)})
    return load_pipeline("jobs.yaml")


def states(report):
    return {task.name: task.status for task in report.tasks}


async def resume(context, **options):
    async with resume_run(context, await find_run(context, None), **options) as run:
        return await run.follow(context)


async def test_independent_tasks_overlap_and_a_later_one_gets_their_results(model, new_context):
    jobs, context = Jobs(model, held="ab"), await new_context()
    running = asyncio.create_task(
        run_pipeline(context, jobs_pipeline({"c": "a, b", "a": "", "b": ""}))
    )
    await until(lambda: jobs.asked == {"a": 1, "b": 1} or running.done())
    jobs.held.clear()
    report = await running

    assert (report.status, report.usage.model_calls) == ("completed", 3)
    assert "Found a." in jobs.requests["c"].text
    assert "Found b." in jobs.requests["c"].text
    assert [task.result for task in report.answers] == ["Found c."]
    assert not [thread for thread in threading.enumerate() if "queue" in thread.name]


async def test_a_failure_skips_its_dependents_and_resuming_pays_only_for_the_rest(
    model, new_context
):
    jobs, context = Jobs(model, a=Fail(400, "No")), await new_context()
    report = await run_pipeline(context, jobs_pipeline({"a": "", "b": "a", "c": "b", "d": ""}))

    assert report.status == "error"
    assert states(report) == {"a": "error", "d": "completed", "b": "skipped", "c": "skipped"}
    assert [task.error for task in report.tasks[2:]] == ["a failed.", "b was skipped."]

    jobs.replies.clear()
    assert (await resume(context)).status == "completed"
    assert jobs.asked == {"a": 2, "b": 1, "c": 1, "d": 1}


async def test_a_type_that_exists_only_elsewhere_is_refused_before_anything_is_spent(
    model, new_context
):
    builder = create_pipeline("p").worker("w", "plugin:sentinel").task("A", "a", "Go.")
    context = await new_context()
    with pytest.raises(UsageError, match="plugin:sentinel"):
        await run_pipeline(context, builder.task("B", "b", "Go.", worker="w").build())
    assert (model.requests, await recent_runs(context)) == ([], [])


async def test_a_task_gets_its_workers_prompt_the_inputs_and_only_its_tools(model, new_context):
    write({".claude/agents/critic.md": "---\nname: critic\n---\nBe exacting.\n"})
    token = "ghp_" + "a1" * 18
    pipeline = (
        create_pipeline("p", inputs={"area": "login", "key": token})
        .worker("w", "critic", prompt="Be brief.")
        .task("A", "a", "Do job-a on {{ area }}.", worker="w", tools=["grep", "subagent"])
        .build()
    )
    jobs, context = Jobs(model), await new_context()
    report = await run_pipeline(context, pipeline, {"area": "signup"})

    request = jobs.requests["a"]
    assert sorted(request.tools) == ["grep", "subagent"]
    for text in ("Be exacting.", "Be brief.", "job-a on signup.", "area: signup"):
        assert text in request.text
    assert token not in json.dumps((await stored_plan(context.database, report.id)).to_json())


async def test_stopping_ends_the_requests_and_keeps_what_completed(model, new_context):
    jobs, context = Jobs(model, held="b"), await new_context()
    running = asyncio.create_task(
        run_pipeline(context, jobs_pipeline({"a": "", "b": "a", "c": "b"}))
    )
    await until(lambda: jobs.asked["b"] or running.done())
    running.cancel()
    await asyncio.wait([running])

    report = await run_status(context)
    assert report.status == "stopped"
    assert states(report) == {"a": "completed", "b": "stopped", "c": "pending"}
    jobs.held.clear()
    assert (await resume(context)).status == "completed"
    assert jobs.asked == {"a": 1, "b": 2, "c": 1}


async def test_a_stopped_task_that_wrote_runs_again_only_on_request(model, new_context, workspace):
    async def allow(request):
        return Verdict("allowed")

    jobs = Jobs(model, held="a", a=WRITE)
    context = replace(await new_context(), approver=allow)
    running = asyncio.create_task(run_pipeline(context, jobs_pipeline({"a": ""}, "build")))
    await until(lambda: (workspace / "made.txt").exists() or running.done())
    running.cancel()
    await asyncio.wait([running])
    jobs.held.clear()

    [task] = (await resume(context)).tasks
    assert (task.status, task.needs_repeat, jobs.asked["a"]) == ("interrupted", True, 1)
    assert (await resume(context, repeat=True)).status == "completed"


async def test_edits_to_a_mirror_outlive_the_process_that_made_them(
    model, new_context, set_env, tmp_path
):
    set_env(GOFER_PROFILE="open")
    context = await with_mirror(await new_context(), "api", Repo.create(tmp_path / "origin"))
    edit = Say(calls=[("write_file", {"path": "api/new.txt", "content": "Made by a.\n"})])
    jobs = Jobs(model, a=edit, b=Fail(400, "No"))
    await run_pipeline(context, jobs_pipeline({"a": "", "b": "a"}, "build"))

    jobs.replies["b"] = Say(calls=[("read_file", {"path": "api/new.txt"})])
    report = await resume(await new_context())

    assert "Made by a." in jobs.requests["b"].tool_results[0]
    assert b"+Made by a." in report.files["api.patch"]


@pytest.mark.parametrize("cut_off", ["a", "b"])
async def test_a_repeated_task_opens_no_second_pull_request(
    on_github, writing, model, new_context, set_env, cut_off
):
    set_env(GOFER_PROFILE="open", GOFER_ALLOW="open_pull_request")
    await mirror_of((await new_context()).engine, on_github.url)
    held, done = {cut_off}, []

    async def agent(request):
        if "write_file" not in request.tools:
            return COMMIT
        name = re.search(r"job-(\w+)", request.text)[1]
        if "open_pull_request" in str(request.body["messages"][-2:]):
            done.append(name)
            await until(lambda: name not in held)
            return "Done."
        if request.tool_results:
            return call("open_pull_request", title="Add files")
        return call("write_file", path=f"api/{name}.txt", content="New.\n")

    model.handler = agent
    pipeline = jobs_pipeline({"a": "", "b": "a"}, "build")
    running = asyncio.create_task(run_pipeline(await new_context(), pipeline))
    await until(lambda: cut_off in done or running.done())
    running.cancel()
    await asyncio.wait([running])
    held.clear()

    assert (await resume(await new_context(), repeat=True)).status == "completed"

    [pull] = on_github.pulls_by_gofer()
    changed = on_github.repo.git("diff", "--name-only", f"main...{pull['head']['ref']}")
    assert (changed.split(), done.count(cut_off)) == (["a.txt", "b.txt"], 2)


async def test_a_write_that_nobody_could_approve_is_not_a_success(model, new_context, workspace):
    Jobs(model, a=WRITE)
    [task] = (await run_pipeline(await new_context(), jobs_pipeline({"a": ""}, "build"))).tasks

    assert (task.status, task.needs_repeat) == ("error", False)
    assert "nobody" in task.error
    assert not (workspace / "made.txt").exists()


async def test_a_write_that_was_denied_is_not_a_success(model, new_context):
    Jobs(model, a=WRITE)
    context = replace(await new_context(), approver=Person("denied"))
    [task] = (await run_pipeline(context, jobs_pipeline({"a": ""}, "build"))).tasks

    assert task.status == "error"
    assert task.error.startswith("Not done, since it was not approved") and "made.txt" in task.error


async def test_a_run_gains_no_tool_or_repository_from_a_wider_process(
    model, new_context, set_env, make_repo, workspace
):
    set_env(GOFER_PROFILE="locked", GOFER_SUBAGENT_DENIED_TOOLS="glob")
    make_repo("api")
    jobs = Jobs(model, a=Fail(400, "No"))
    await run_pipeline(await new_context(), jobs_pipeline({"a": ""}, "build"))

    set_env(GOFER_PROFILE="open", GOFER_SUBAGENT_DENIED_TOOLS="")
    make_repo("later", {"plans.txt": "Tomorrow.\n"})
    jobs.replies["a"] = Say(calls=[*WRITE.calls, ("sub_agent_git_status", {})])
    await resume(await new_context())

    assert not (workspace / "made.txt").exists()
    assert {"glob", "grep"}.intersection(jobs.requests["a"].tools) == {"grep"}
    assert "api" in jobs.requests["a"].tool_results[-1]
    assert "later" not in jobs.requests["a"].text


async def test_a_run_gains_no_budget_from_a_richer_process(model, new_context, set_env):
    set_env(GOFER_USER_DAILY_BUDGET="0.000001")
    Jobs(model)
    member = {"guild_id": "7", "channel_id": "8"}
    await run_pipeline(await new_context(**member), jobs_pipeline({"a": ""}))

    set_env(GOFER_USER_DAILY_BUDGET="100")
    [task] = (await resume(await new_context(**member))).tasks
    assert "GOFER_USER_DAILY_BUDGET raises it for a new run" in task.error
    assert model.requests == []


async def test_in_discord_a_run_is_its_starters_alone(model, new_context):
    Jobs(model)
    starter = await new_context(guild_id="7", channel_id="8")
    report = await run_pipeline(starter, jobs_pipeline({"a": ""}))

    assert await find_run(starter, report.id[:5].upper()) == report.id
    for other in ({"guild_id": "9"}, {"guild_id": "7", "user_id": "2"}):
        with pytest.raises(UsageError, match="no run"):
            await run_status(await new_context(channel_id="8", **other), report.id)


async def test_errands_take_their_prompt_and_what_came_before(model, new_context, make_repo):
    make_repo("api").write({"README.md": "Changed.\n"})
    pipeline = (
        create_pipeline("p")
        .task("Status", "status", "api", errand="gitstatus")
        .task("Review", "review", "Review the pending changes, please.", errand="review")
        .task("Sum", "sum", "One line for the channel.", errand="summarize", after=["status"])
        .build()
    )
    model.handler = lambda request: {"summary": "One change.", "findings": []}
    report = await run_pipeline(await new_context(), pipeline)

    assert report.status == "completed"
    summary, review = sorted(model.requests, key=lambda request: "+Changed." in request.text)
    assert "+Changed." in review.text
    assert "One line for the channel." in summary.text
    assert "branch: main" in summary.text


async def test_an_errand_that_the_operator_denies_does_not_run(new_context, set_env, make_repo):
    make_repo("api")
    set_env(GOFER_DENIED_TOOLS="sub_agent_git_status")
    pipeline = create_pipeline("p").task("Status", "status", "*", errand="gitstatus").build()
    [task] = (await run_pipeline(await new_context(), pipeline)).tasks
    assert (task.status, task.result) == ("error", "")


async def test_an_errands_whole_prompt_is_shown_for_approval(model, new_context, set_env):
    set_env(GOFER_ASK="sub_agent_summarize")
    prompt = "word " * 300 + "end"
    pipeline = create_pipeline("p").task("Sum", "sum", prompt, errand="summarize").build()
    person = Person("denied")

    await run_pipeline(replace(await new_context(), approver=person), pipeline)

    assert [request.detail for request in person.asked] == [prompt]
