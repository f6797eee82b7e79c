from dataclasses import dataclass, replace

from pydantic_ai import Agent

from subagents.core.events import ToolFinished
from subagents.tools.catalog import builtin_tools
from subagents.tools.tool import Tool
from subagents.tools.toolset import RETRIES, offer_tools
from tests.support.model_server import Say


async def run_agent(context, tools):
    events = []
    async with context.listening(events.append).step("chat") as step:
        gate = await context.engine.runner.gate(step)
        await Agent(gate, capabilities=[offer_tools(step, tools)], retries=RETRIES).run("Go")
    return [(event.tool, event.status) for event in events if isinstance(event, ToolFinished)]


async def test_an_agent_calls_an_errand_and_reads_its_result(each_model, make_repo, new_context):
    make_repo("api")
    context = await new_context()
    each_model.will(Say(calls=[("sub_agent_git_status", {"query": "api"})]), "Clean.")

    calls = await run_agent(context, builtin_tools(context.settings))

    assert calls == [("sub_agent_git_status", "ok")]
    assert '"branch":"main"' in each_model.requests[1].tool_results[0]


async def test_a_tool_that_was_not_offered_is_refused_and_the_run_goes_on(each_model, new_context):
    @dataclass
    class Nothing:
        pass

    ran = []

    async def note(context, arguments):
        ran.append(arguments)
        return "Noted."

    context = await new_context()
    context = replace(context, permissions=context.permissions.narrowed(deny=["post_note"]))
    tool = Tool(name="post_note", description="Note.", arguments=Nothing, function=note)
    each_model.will(*[Say(calls=[("post_note", {}), ("teleport", {})])] * 3, "I cannot.")

    calls = await run_agent(context, [tool])

    assert calls == [("post_note", "denied"), ("teleport", "denied")] * 3
    assert each_model.requests[0].tools == []
    assert len(each_model.requests[-1].tool_results) == 6
    assert not ran
