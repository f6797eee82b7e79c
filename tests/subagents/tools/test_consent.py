import asyncio

import pytest

from subagents.core.events import ApprovalAnswered, ApprovalNeeded, ToolFinished, ToolStarted
from subagents.tools.catalog import builtin_tools
from subagents.tools.execution import execute
from tests.support.tools import ADMIN, Person, run_with

TOKEN = "ghp_" + "a1" * 18


async def never(request):
    await asyncio.Event().wait()


async def test_a_person_sees_the_exact_diff_and_is_recorded(workspace, new_context):
    (file := workspace / "app.py").write_text(f"key = '{TOKEN}'\nport = 1")
    person = Person()
    async with run_with(await new_context(), approver=person) as run, run.subagent() as child:
        await child.ok("edit_file", path="app.py", old="port = 1", new="port = 2\n")

    (request,) = person.asked
    assert (request.kind, request.summary, request.agent) == ("diff", "Edit app.py", "build")
    assert request.detail == (
        "--- a/app.py\n+++ b/app.py\n@@ -1,2 +1,2 @@\n key = '[redacted]'\n"
        "-port = 1\n\\ No newline at end of file\n+port = 2\n"
    )
    assert file.read_text().endswith("port = 2\n")
    kinds = (ToolStarted, ApprovalNeeded, ApprovalAnswered, ToolFinished)
    assert tuple(map(type, run.heard(kinds))) == kinds
    assert run.heard(ApprovalAnswered)[0].verdict.by == ADMIN


@pytest.mark.parametrize(
    ("approver", "outcome", "said"),
    [
        (Person("denied"), "denied", "Denied by admin"),
        (never, "timed_out", "nobody approved it within 0.05 s"),
        (None, "nobody", "nobody to ask"),
    ],
)
async def test_without_a_yes_nothing_happens(
    workspace, set_env, new_context, approver, outcome, said
):
    set_env(GOFER_APPROVAL_TIMEOUT=0.05)
    async with run_with(await new_context(), approver=approver) as agent:
        written = await agent.call("write_file", path="a", content="x")
        ran = await agent.call("bash", command="touch a")
    assert written.status == ran.status == "denied"
    assert said in written.text
    assert [event.verdict.outcome for event in agent.heard(ApprovalAnswered)] == [outcome] * 2
    assert not list(workspace.iterdir())


async def test_stopping_answers_a_pending_request(new_context):
    async with run_with(await new_context(), approver=never) as agent:
        call = asyncio.create_task(agent.call("write_file", path="a", content="x"))
        while not agent.heard(ApprovalNeeded):
            await asyncio.sleep(0.01)
        call.cancel()
        await asyncio.wait([call])
    assert agent.heard(ApprovalAnswered)[0].verdict.outcome == "stopped"


async def test_nobody_is_asked_to_approve_what_cannot_be_shown(new_context):
    hidden = f"-----BEGIN {'PRIVATE'} KEY-----\ntouch a\n-----END {'PRIVATE'} KEY-----"
    async with run_with(await new_context(), approver=(person := Person())) as agent:
        assert (await agent.call("bash", command=hidden)).status == "denied"
        assert (await agent.call("write_file", path="a.sh", content=hidden)).status == "denied"
        assert not person.asked
        await agent.ok("bash", command="echo '\x1b[2K\u202e'")
    assert person.asked[0].detail == r"echo '\x1b[2K\u202e'"


async def test_a_locked_caller_is_refused_at_execution(workspace, set_env, new_context):
    set_env(GOFER_PROFILE="locked", GOFER_ALLOW="*")
    context = await new_context()
    widened = context.permissions.narrowed("open", tools=["write_file"])
    async with run_with(context, permissions=widened, approver=Person()) as agent:
        result = await agent.call("write_file", path="a", content="x")
    assert (result.status, result.text) == ("denied", "Denied: the locked profile is view only.")
    assert not list(workspace.iterdir())


async def test_an_errand_takes_only_a_model_that_the_operator_lists(model, set_env, new_context):
    set_env(GOFER_ALLOWED_MODELS="claude-sonnet-5-5")
    context = await new_context()
    tool = next(t for t in builtin_tools(context.settings) if t.name == "sub_agent_summarize")
    model.handler = lambda request: {"summary": "Short."}

    refused = await execute(context, tool, {"text": "A long story.", "model": "claude-opus-5"})
    chosen = await execute(context, tool, {"text": "A long story.", "model": "claude-sonnet-5-5"})

    assert (refused.status, "claude-sonnet-5-5" in refused.text) == ("error", True)
    assert '"summary":"Short."' in chosen.text
    assert [request.model for request in model.requests] == ["claude-sonnet-5-5"]


async def test_a_secret_that_the_card_would_hide_is_not_written(workspace, new_context):
    person = Person()
    async with run_with(await new_context(), approver=person) as agent:
        result = await agent.call("write_file", path="app.py", content=f"key = '{TOKEN}'\n")

    assert (result.status, "holds a secret" in result.text) == ("denied", True)
    assert not person.asked
    assert not list(workspace.iterdir())


async def test_line_endings_that_a_file_does_not_have_yet_are_shown(new_context):
    person = Person()
    async with run_with(await new_context(), approver=person) as agent:
        await agent.ok("write_file", path="run.sh", content="ls\r\n")

    assert person.asked[0].detail.endswith("+ls\\r\n")
