import json
from dataclasses import replace

from subagents.admin.server_settings import set_model
from subagents.errands import all_errands
from subagents.tools.errands import errand_tool, errand_tools
from subagents.tools.execution import execute


async def test_a_long_result_is_cut_and_says_so(new_context):
    async def list_branches(context, request):
        return {"branches": [f"branch-{number}" * 20 for number in range(900)]}

    errand = errand_tool(replace(all_errands()["git_status"], function=list_branches), ())
    async with (await new_context()).step("chat") as step:
        *branches, rest = json.loads((await execute(step, errand, {})).text)["branches"]

    assert (len(branches), rest) == (50, "850 more left out; ask more narrowly")


HAIKU, SONNET = "claude-haiku-4-5-20251001", "claude-sonnet-5-5"


def summarize_tool(context):
    return next(it for it in errand_tools(context.settings) if it.name == "sub_agent_summarize")


async def summarize_with(context, name):
    return await execute(context, summarize_tool(context), {"text": "A story.", "model": name})


async def test_an_agent_chooses_among_the_configured_models(model, new_context):
    context, model.handler = await new_context(), lambda request: {"summary": "Short."}

    results = [await summarize_with(context, name) for name in (SONNET, "claude-opus-5-5", None)]

    assert [result.status for result in results] == ["ok", "error", "ok"]
    assert [request.model for request in model.requests] == [SONNET, HAIKU]


async def test_a_model_with_no_price_is_no_choice(model, set_env, new_context):
    set_env(GOFER_MODEL="anthropic:unheard-of")

    assert (await summarize_with(await new_context(), "anthropic:unheard-of")).status == "error"
    assert not model.requests


async def test_a_choice_must_fit_the_budget(model, set_env, new_context):
    set_env(GOFER_MODEL="claude-opus-4-1", GOFER_DAILY_BUDGET=0.02)
    context, model.handler = await new_context(), lambda request: {"summary": "Short."}

    dear, cheap = [await summarize_with(context, name) for name in ("claude-opus-4-1", HAIKU)]

    assert ("budget" in dear.text, cheap.status, len(model.requests)) == (True, "ok", 1)


async def test_the_model_that_a_server_set_stands(model, new_context):
    model.handler = lambda request: {"summary": "Short."}
    await set_model(await new_context(guild_id="1", channel_id="2"), "summarize", HAIKU)

    await summarize_with(await new_context(guild_id="1", channel_id="2"), SONNET)

    assert [request.model for request in model.requests] == [HAIKU]
