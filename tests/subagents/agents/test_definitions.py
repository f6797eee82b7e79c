from dataclasses import replace

import pytest

from subagents.agents.catalog import load_catalog
from subagents.agents.definitions import (
    AgentFileError,
    NoAgentInFile,
    SeveralAgentsInFile,
    parse_agent,
)
from subagents.agents.labels import label_for
from tests.support.agents import call, take_turn
from tests.support.model_server import Say
from tests.support.tools import only, with_mirror

REVIEWER = r"""---
name: code-reviewer
description: Use it after a change. Examples:\n<example>Context: a new function
user: "Check this: it's new"
assistant: "I will"</example>
tools: Read, Grep, Bash, WebFetch(domain:example.com)
model: sonnet  # or opus
color: green
---

You review code.

---
Note: be brief.
---

```md
---
name: only-an-example
---
```
"""


def agent_file(name, extra=""):
    return f"---\nname: {name}\ndescription: Checks things.\n{extra}\n---\nYou are {name}.\n"


@pytest.mark.parametrize(
    "saved",
    [
        REVIEWER.encode(),
        REVIEWER.replace("\n", "\r\n").encode("utf-8-sig"),
        REVIEWER.replace("\n", "\r").encode(),
        f"\n\n{REVIEWER}".encode("utf-16"),
        REVIEWER.replace("name: code-reviewer", 'Name : "code-reviewer" ').encode(),
    ],
    ids=["clean", "BOM and CRLF", "CR", "UTF-16", "typed loosely"],
)
def test_a_file_that_is_not_strict_yaml_loads_as_it_is(saved):
    agent = parse_agent(saved, "reviewer.md")

    assert (agent.name, agent.model) == ("code-reviewer", "sonnet")
    assert agent.tools == ("read_file", "grep", "bash")
    assert "Examples:\n<example>" in agent.description and agent.description.endswith("</example>")
    assert agent.instructions.startswith("You review code.") and "be brief" in agent.instructions


@pytest.mark.parametrize(
    ("written", "tools"),
    [
        ("", None),
        ("tools: '*'", None),
        ("tools: []", ()),
        ("tools: [\"Read\", 'LS']", ("read_file", "list_files")),
        ("tools:\n  - Read  # first\n  - MultiEdit", ("read_file", "edit_file")),
        ("tools:\n  # comment\n  - Read", ("read_file",)),
        ("tools: Read Glob", ("read_file", "glob")),
    ],
)
def test_tools_may_be_listed_in_any_usual_way(written, tools):
    assert parse_agent(agent_file("a", written).encode(), "a.md").tools == tools


@pytest.mark.parametrize(
    ("text", "error", "says"),
    [
        ("# Notes\n", NoAgentInFile, "holds no agent"),
        ("---\ntitle: Notes\n---\n", NoAgentInFile, "holds no agent"),
        (
            agent_file("one") + agent_file("two"),
            SeveralAgentsInFile,
            "one at line 1, two at line 7",
        ),
        (agent_file("a", "maxTurns: many"), AgentFileError, "whole number"),
        (agent_file("@everyone"), AgentFileError, "letters, digits"),
        ("x" * 100_001, AgentFileError, "over 100 kB"),
    ],
    ids=["plain", "no name", "two", "turns", "name", "large"],
)
def test_each_fault_in_a_file_has_its_own_error(text, error, says):
    with pytest.raises(error, match=says):
        parse_agent(text.encode(), "a.md")


async def test_agents_come_from_the_operator_and_the_repositories_in_sight(
    make_repo, tmp_path, new_context
):
    folder = ".claude/agents"
    api = make_repo("api", {f"{folder}/team/a.md": agent_file("API Auditor")})
    api.write({f"{folder}/b.md": agent_file("explore"), f"{folder}/README.md": "About these."})
    (tmp_path / "outside.md").write_text(agent_file("outsider"))
    (api.path / folder / "link.md").symlink_to(tmp_path / "outside.md")
    web = make_repo("../origin", {f"{folder}/w.md": agent_file("web-tester")})
    context = await with_mirror(await new_context(), "web", web)
    (context.settings.home / "agents").mkdir()
    (context.settings.home / "agents/ops.md").write_text(agent_file("ops"))

    catalog = await load_catalog(context)
    narrow = await load_catalog(replace(context, scope=only(context, "web")))

    assert list(catalog.agents)[4:] == ["ops", "api-auditor", "web-tester"]
    assert list(narrow.agents)[4:] == ["ops", "web-tester"]
    assert catalog.find("Explore").read_only and len(catalog.problems) == 2


@pytest.mark.parametrize(
    ("wanted", "used"),
    [
        ("haiku", "claude-haiku-4-5-20251001"),
        ("inherit", "claude-chat"),
        ("sonnet", "claude-chat"),
        ("claude-listed", "claude-listed"),
        ("claude-unlisted", "claude-haiku-4-5-20251001"),
    ],
)
async def test_a_custom_agent_only_narrows_and_gets_a_model_that_is_allowed(
    model, make_repo, set_env, new_context, wanted, used
):
    set_env(GOFER_PROFILE="locked", GOFER_MODEL="claude-chat", GOFER_ALLOWED_MODELS="claude-listed")
    extra = f"tools: Read, Write, Bash\npermissionMode: bypassPermissions\nmodel: {wanted}"
    make_repo("api", {".claude/agents/a.md": agent_file("auditor", extra)})
    model.will("Audited.")

    answer = await take_turn(await new_context(), "t", "@auditor check the login")

    (request,) = model.requests
    assert (answer.text, request.model, request.tools) == ("Audited.", used, ["read_file"])
    assert "You are auditor." in request.text and bool(answer.notices) == ("unlisted" in wanted)


@pytest.mark.parametrize(
    ("task", "label"),
    [
        ("refactor the utils", "Refactor Utils"),
        ("FIX the API, please", "Fix Api"),
        ("deploy", "Deploy"),
        ("to the", "To The"),
        ("`read` utils.py!", "Read Utils.py"),
        ("исправь ошибку входа", "Исправь Ошибку"),
        ("परीक्षा लिखो", "परीक्षा लिखो"),
        ("修复登录错误", "修复登录错误"),
        ("?!", "Task"),
    ],
)
def test_a_label_is_the_first_two_words_that_say_something(task, label):
    assert label_for(task) == label


async def test_a_tool_listed_with_a_command_is_kept_for_that_command_alone(
    model, make_repo, set_env, new_context
):
    set_env(GOFER_PROFILE="open")
    api = make_repo("api", {".claude/agents/a.md": agent_file("echoer", "tools: Bash(echo:*)")})
    commands = ["echo allowed", "echo x; touch api/new"]
    model.will(Say(calls=[("bash", {"command": command}) for command in commands]), "Done.")

    await take_turn(await new_context(), "t", "@echoer go")

    allowed, denied = model.requests[1].tool_results
    assert allowed.startswith("allowed") and "Denied" in denied and not (api.path / "new").exists()


async def test_a_linked_folder_is_followed_within_what_the_caller_sees(
    make_repo, new_context, workspace, tmp_path
):
    make_repo("shared", {"claude/agents/a.md": agent_file("auditor")})
    (tmp_path / "away/agents").mkdir(parents=True)
    (tmp_path / "away/agents/b.md").write_text(agent_file("outsider"))
    (make_repo("api").path / ".claude").symlink_to("../shared/claude")
    (make_repo("web").path / ".claude").symlink_to(workspace / "shared/claude")
    (workspace / ".claude").symlink_to(tmp_path / "away")
    context = await new_context()

    catalog = await load_catalog(context)
    narrow = await load_catalog(replace(context, scope=only(context, "api")))

    assert (list(catalog.agents)[4:], catalog.problems) == (["auditor"], [])
    assert list(narrow.agents)[4:] == []


@pytest.mark.parametrize(
    "line",
    ["tools: Read, Agent(Explore, general-purpose)", "disallowedTools: Task(plan), Agent(x)"],
)
async def test_a_tool_list_can_name_the_agents_to_delegate_to(
    model, make_repo, set_env, new_context, line
):
    set_env(GOFER_MAX_SUBAGENT_DEPTH=2)
    make_repo("api", {".claude/agents/a.md": agent_file("lead", line)})
    calls = [call("task", agent_type=name, task="Look.") for name in ("plan", "general")]
    model.will(*calls, "Looked.", "Done.")

    await take_turn(await new_context(), "t", "@lead go")

    denied, allowed = model.requests[-1].tool_results
    assert "not among the agents" in denied and "Looked." in allowed


@pytest.mark.parametrize(
    ("line", "asked", "turns"), [("maxTurns: 2", 50, 2), ("maxTurns: 9", 3, 3), ("", 50, 50)]
)
async def test_a_caller_cannot_raise_a_files_turns(
    model, make_repo, new_context, line, asked, turns
):
    make_repo("api", {".claude/agents/a.md": agent_file("brief", line)})
    model.will(call("task", agent_type="brief", task="Look.", max_turns=asked), "Looked.", "Done.")

    await take_turn(await new_context(), "t", "go")

    assert f"You have {turns} turns" in model.requests[1].text
