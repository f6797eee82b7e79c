"""An agent run on its own, as a pipeline's task is."""

from dataclasses import replace

from subagents.agents.delegation import run_agent
from subagents.agents.types import BUILT_IN
from tests.support.model_server import Fail, Say

EXPLORE, GENERAL = BUILT_IN["explore"], BUILT_IN["general"]
STATUS = ("sub_agent_git_status", {})


async def test_a_result_has_its_report_turns_tools_and_cost(each_model, make_repo, new_context):
    make_repo("api")
    each_model.will(Say(calls=[STATUS], tokens=(100, 10)), Say("All clean.", tokens=(200, 5)))

    result = await run_agent(
        await new_context(), EXPLORE, "check the repos", instructions="Be terse."
    )

    assert (result.ok, result.text, result.turns) == (True, "All clean.", 2)
    assert (result.label, result.tool_calls) == ("Check Repos", {"sub_agent_git_status": 1})
    assert result.usage.tokens == 315 and result.usage.cost_usd > 0
    assert "Be terse." in each_model.requests[0].text


async def test_it_delegates_only_when_its_tools_say_so(each_model, new_context):
    context = await new_context()
    each_model.will("Alone.", Say(calls=[("subagent", {"prompt": "count"})]), "Three.", "It is 3.")

    await run_agent(context, GENERAL, "work")
    result = await run_agent(context, GENERAL, "work", tools=["sub_agent_git_status", "subagent"])

    alone, leader, child, last = each_model.requests
    assert not {"subagent", "task"} & set(alone.offered)
    assert sorted(leader.tools) == ["sub_agent_git_status", "subagent"]
    assert child.tools == ["sub_agent_git_status"]
    assert (last.tool_results, result.text) == (["Three."], "It is 3.")


async def test_running_out_of_turns_fails_and_keeps_the_findings(model, make_repo, new_context):
    make_repo("api")
    model.handler = lambda request: Say("It may be in api.", calls=[STATUS])

    result = await run_agent(await new_context(), EXPLORE, "find it", max_turns=2)

    assert (result.status, result.turns, len(model.requests)) == ("out_of_turns", 2, 2)
    assert "It may be in api." in result.text and '"branch":"main"' in result.text


async def test_returning_nothing_is_not_success(each_model, make_repo, new_context):
    make_repo("api")
    each_model.will(Say("Let me look.", calls=[STATUS]))
    each_model.handler = lambda request: Say("")

    result = await run_agent(await new_context(), EXPLORE, "find it")

    assert (result.status, result.error) == ("empty", "The agent returned nothing.")


async def test_a_failure_is_in_the_result(model, new_context):
    model.will(Fail(401))

    result = await run_agent(await new_context(), GENERAL, "work")

    assert result.status == "error" and "ANTHROPIC_API_KEY was refused" in result.error


async def test_the_calls_own_model_overrides_the_agents(model, new_context):
    model.will("Done.")

    await run_agent(replace(await new_context(), model="claude-opus-4-1"), GENERAL, "work")

    assert model.requests[0].model == "claude-opus-4-1"
