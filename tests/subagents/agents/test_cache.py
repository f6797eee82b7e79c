import os
from dataclasses import replace

import pytest

from subagents.agents.delegation import run_agent
from subagents.agents.types import BUILT_IN
from tests.support.agents import call
from tests.support.model_server import Fail


@pytest.fixture
def api(make_repo, model):
    read = call("read_file", path="api/build/out.txt")
    model.handler = lambda request: "In auth.py." if request.tool_results else read
    files = {"auth.py": "one\n", ".gitignore": "build/\n"}
    return make_repo("api", files).write({"dirty.py": "aaa\n", "build/out.txt": "built\n"})


async def explore(context, agent="explore"):
    return await run_agent(context, BUILT_IN[agent], "where is auth?")


def rewrite_with_the_same_size_and_time(file):
    before = file.stat()
    file.write_text("bbb\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


async def test_a_result_is_reused_until_anything_in_sight_changes(api, workspace, new_context):
    context = await new_context()
    changes = [
        lambda: None,
        lambda: api.write({"auth.py": "two\n"}),
        lambda: rewrite_with_the_same_size_and_time(api.path / "dirty.py"),
        lambda: api.commit("Next"),
        lambda: api.write({"build/out.txt": "built again\n"}),
        lambda: (workspace / "notes.txt").write_text("outside any repository"),
    ]
    for change in changes:
        change()

        fresh, again = await explore(context), await explore(context)

        assert (fresh.usage.model_calls, again.usage.model_calls) == (2, 0)
        assert (again.ok, again.usage.cached, again.text) == (True, True, "In auth.py.")
        assert again.files_referenced == ("api/build/out.txt",)


async def test_a_result_is_not_reused_by_a_caller_who_differs(api, new_context):
    context = await new_context()
    await explore(context)
    others = [
        replace(context, caller=replace(context.caller, guild_id="2")),
        replace(context, scope=replace(context.scope, whole_workspace=False)),
        replace(context, permissions=context.permissions.narrowed(deny=["read_file(api/auth.py)"])),
        replace(context, model="claude-opus-4-1"),
        replace(context, use_cache=False),
    ]

    assert [(await explore(other)).usage.cached for other in others] == [False] * 5


async def test_neither_a_failure_nor_a_writers_result_is_kept(api, model, new_context):
    context = await new_context()
    model.will(Fail(400))

    results = [await explore(context, agent) for agent in ("explore", "explore", "build", "build")]

    assert [result.usage.model_calls for result in results] == [1, 2, 2, 2]
