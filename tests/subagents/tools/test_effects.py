from dataclasses import dataclass

import pytest

from subagents.agents.delegation import effects
from subagents.settings import load_settings
from subagents.settings.tool_names import tool_names
from subagents.tools.execution import execute
from subagents.tools.tool import Tool
from tests.support.projects import configure


@dataclass
class Nothing:
    pass


@pytest.mark.parametrize(
    ("declared", "runs_under"),
    [
        ({"effect": "reads"}, ["open", "standard", "locked"]),
        ({"effect": "writes"}, ["open"]),
        ({}, ["open"]),
        ({"effect": "outside"}, []),
    ],
)
async def test_the_effect_decides_where_a_tool_runs_unasked(
    new_context, set_env, declared, runs_under
):
    ran = []

    async def note(context, _):
        ran.append(context.permissions.profile)
        return "Done."

    tool = Tool(name="novel", description="New.", arguments=Nothing, function=note, **declared)
    for profile in ("open", "standard", "locked"):
        set_env(GOFER_PROFILE=profile)
        await execute(await new_context(), tool, {})

    assert ran == runs_under


def test_only_editing_the_shell_and_posting_do_more_than_read(set_env):
    set_env(GOFER_FORGES="git.example.com=gitea")
    configure(setup="true")
    declared = effects(load_settings())

    assert sorted(declared) == sorted(tool_names())
    others = {name: effect for name, effect in declared.items() if effect != "reads"}
    writes = dict.fromkeys(
        ("write_file", "edit_file", "bash", "work_on", "merge_branch", "run_tests"), "writes"
    ) | dict.fromkeys(("bisect", "flaky", "prove", "revert_commit"), "writes")
    assert others == writes | dict.fromkeys(
        ("post_review", "create_issue", "comment", "open_pull_request", "install_packages"),
        "outside",
    ) | {"update_pull_request": "outside"}
