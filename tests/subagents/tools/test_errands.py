import json
from dataclasses import replace

from subagents.errands import all_errands
from subagents.tools.errands import errand_tool
from subagents.tools.execution import execute


async def test_a_long_result_is_cut_and_says_so(new_context):
    async def list_branches(context, request):
        return {"branches": [f"branch-{number}" * 20 for number in range(900)]}

    errand = errand_tool(replace(all_errands()["git_status"], function=list_branches), ())
    async with (await new_context()).step("chat") as step:
        *branches, rest = json.loads((await execute(step, errand, {})).text)["branches"]

    assert (len(branches), rest) == (50, "850 more left out; ask more narrowly")
