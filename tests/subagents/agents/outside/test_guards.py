"""An outside agent has its caller's permissions, and never more."""

import json
import socket
from dataclasses import replace

import pytest

from subagents.agents.outside import tool_server
from subagents.conversations.message import ButtonCall, Message
from subagents.core.events import ToolStarted
from tests.support.agents import take_turn
from tests.support.mirrors import mirror_of
from tests.support.outside import robot_does
from tests.support.projects import configure, propose
from tests.support.tools import Person, only

IN_DISCORD = {"guild_id": "1", "channel_id": "7"}
WRITES = 'write("app.py", "new\\n"); say("Done.")'


def asking(person):
    return lambda context: replace(context, approver=person)


async def test_path_rules_hold_and_secret_files_are_hidden(each_sandbox, api, run, set_env):
    api.write({".env": "TOKEN=hunter2hunter2\n", "docs/a.md": "a\n", "src/b.py": "b\n"})
    set_env(GOFER_DENY="read_file(api/vault),write_file(api/docs)")

    answer = await run("""
        write("docs/a.md", "changed")
        write("src/b.py", "changed")
        say(sh("cat vault/prices.csv .env; git show HEAD:vault/prices.csv; env"))
    """)

    assert answer.files_modified == ("api/src/b.py",)
    assert (api.path / "docs/a.md").read_text() == "a\n"
    assert "\n42\n" not in f"\n{answer.text}\n" and "TOKEN=" not in answer.text
    assert "ANTHROPIC_BASE_URL=http://127.0.0.1" in answer.text


async def test_it_holds_no_key_and_reaches_no_other_server(each_sandbox, run, model, set_env):
    set_env(GOFER_SANDBOX_NETWORK="true")
    with socket.create_server(("127.0.0.1", 0)) as server:
        answer = await run(f"""
            import socket
            ports = {server.getsockname()[1], int(model.url.rpartition(":")[2])}
            reached = [not socket.socket().connect_ex(("127.0.0.1", port)) for port in ports]
            say([reached, "test-key" in str(os.environ), model(key="a-guess")[0]])
        """)

    assert json.loads(answer.text) == [[False, False], False, 401]
    assert model.requests == []


async def test_a_new_file_that_a_rule_guards_is_taken_away(api, run, set_env):
    set_env(GOFER_DENY="write_file(api/.github/**)")

    answer = await run('write(".github/ci.yml", "on: push"); say("Done.")')

    assert not (api.path / ".github/ci.yml").exists()
    assert any("a rule guards" in notice for notice in answer.notices)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"GOFER_PROFILE": "locked"}, "the locked profile is view only"),
        ({"GOFER_DENIED_TOOLS": "bash"}, "bash is not among the tools"),
        ({"GOFER_SUBAGENT_DENIED_TOOLS": "write_file,edit_file"}, "no tool that edits"),
    ],
)
async def test_a_caller_who_may_not_write_gets_a_reader(api, run, set_env, settings, why):
    set_env(**settings)

    read = await run('say(sh("cat app.py; touch b"))')
    written = await run(WRITES)

    assert read.status == "success" and read.text.startswith("old\n")
    assert why in read.notices[0]
    assert "Every write failed. Write app.py: Read-only file system" in written.error
    assert api.git("status", "--porcelain") == ""


async def test_it_does_not_start_for_a_caller_who_may_not_read(run, set_env):
    set_env(GOFER_SUBAGENT_ALLOWED_TOOLS="git_log")

    assert "it reads files by itself" in (await run(WRITES)).error


async def test_with_no_sandbox_it_does_not_start(no_sandbox, api, run, set_env):
    set_env(GOFER_UNCONFINED_SHELL="true")

    answer = await run(WRITES)

    assert "runs only in Gofer's sandbox" in answer.error
    assert api.git("status", "--porcelain") == ""


async def test_it_sees_only_the_repositories_of_its_channel(api, make_repo, run):
    make_repo("payroll", {"pay.csv": "1"})

    answer = await run(
        'say(sh("ls ..") + tool("git_log", repo="payroll"))',
        change=lambda context: replace(context, scope=only(context, "api")),
    )

    assert answer.text.startswith("api") and "pay.csv" not in answer.text
    assert "Test Author" not in answer.text


async def test_under_standard_one_approval_covers_its_work_in_a_checkout(api, run, set_env):
    set_env(GOFER_PROFILE="standard")
    configure(write=True)
    person = Person()

    answer = await run('sh("touch a b");' + WRITES, change=asking(person), **IN_DISCORD)

    assert [request.summary for request in person.asked] == [
        "Start robot in Gofer's own checkout of api"
    ]
    assert answer.error is None
    assert [file.path for file in answer.cards[0].files] == ["a", "app.py", "b"]
    assert api.git("status", "--porcelain") == ""


@pytest.mark.parametrize("person", [Person("denied"), None])
async def test_without_that_approval_nothing_starts(api, run, set_env, person):
    set_env(GOFER_PROFILE="standard")

    answer = await run(WRITES, change=asking(person))

    assert answer.status == "error" and (answer.declined or answer.unapproved)
    assert "another way" not in answer.error and api.git("status", "--porcelain") == ""


async def test_what_it_asks_goes_by_the_rules_and_then_to_the_approver(api, run, set_env):
    set_env(GOFER_PROFILE="standard", GOFER_DENY="bash(git push)", GOFER_ALLOW="bash(make)")
    person = Person()

    answer = await run(
        """
        def command(text):
            return ask(kind="execute", title="Terminal", rawInput={"command": text})
        change = [{"type": "diff", "path": "app.py", "oldText": "old", "newText": "new"}]
        file = [{"path": os.path.abspath("app.py")}]
        say([
            command("make"), command("git push"), command("npm test"),
            ask(kind="edit", title="Edit", locations=file, content=change),
            ask(kind="fetch", title="Fetch a page"),
            ask(title="mcp__gofer__git_log"),
        ])
        """,
        change=asking(person),
    )

    assert json.loads(answer.text) == ["allow_once", "reject_once", *["allow_once"] * 4]
    start, *asks = person.asked
    assert "the workspace's own files" in start.summary and "bash(git push)" in start.detail
    assert [each.summary for each in asks] == ["Run npm test", "Edit api/app.py", "Fetch a page"]
    assert asks[1].detail.endswith("-old\n+new\n")


async def test_rules_on_commands_need_a_person_and_stop_it_when_it_breaks_one(run, set_env):
    set_env(GOFER_DENY="bash(rm)")

    unattended = await run(WRITES)
    broke = await run('sh("ls"); sh("rm app.py"); input()', change=asking(Person()))

    assert "cannot tell what this command would run" in unattended.error
    assert "the rule bash(rm) forbids, so Gofer stopped it" in broke.error


@pytest.mark.parametrize("traits", [(), ("stdio",)])
async def test_it_gets_the_reading_tools_and_none_that_posts(on_github, run, engine, traits):
    configure(write=True, test="grep round_up app.py")
    await mirror_of(engine, on_github.url, name="web")

    answer = await run(
        """
        names = sorted(each["name"] for each in mcp("tools/list")["result"]["tools"])
        write("app.py", "round_up()")
        say([names, tool("run_tests", repo="api"), tool("open_pull_request")])
        """,
        *traits,
        text="@robot fix api",
    )

    names, tests, push = json.loads(answer.text)
    assert names == [
        *("bisect", "find_issues", "flaky", "git_blame", "git_diff", "git_log", "git_show"),
        *("prove", "radar", "read_issue", "run_tests"),
    ]
    assert tests.startswith("Tests passed") and answer.cards[0].tests.status == "passed"
    assert push.startswith("There is no tool")


async def test_a_long_test_run_goes_on_while_it_asks_again(run, monkeypatch):
    monkeypatch.setattr(tool_server, "LONGEST_WAIT_SECONDS", 0.2)
    configure(write=True, test="sleep 1")
    events = []

    answer = await run(
        """
        results = [tool("run_tests")]
        while "still running" in results[-1]:
            results.append(tool("run_tests"))
        say(results)
        """,
        change=lambda context: context.listening(events.append),
    )

    *waits, result = json.loads(answer.text)
    assert waits and result.startswith("Tests passed")
    assert [event.tool for event in events if isinstance(event, ToolStarted)] == ["run_tests"]


async def test_it_has_the_installed_environment(each_sandbox, run):
    configure(
        write=True,
        test="true",
        setup="mkdir -p ~/.cache/pm ~/.tool .venv/bin && echo cached > ~/.cache/pm/a && "
        "echo tool > ~/.tool/b && printf '#!/bin/sh\\necho $TZ' > .venv/bin/lint && "
        "chmod +x .venv/bin/lint",
        env={"TZ": "Asia/Tokyo"},
    )
    script = 'say(sh("lint; cat ~/.cache/pm/a ~/.tool/b; mkdir -p ~/.cache/agent"))'

    answers = [await run(script, "reloads", **IN_DISCORD) for _turn in range(2)]

    assert [answer.text for answer in answers] == ["Asia/Tokyo\ncached\ntool"] * 2


async def test_a_forks_code_needs_an_admin(on_github, api, new_context, engine):
    await mirror_of(engine, on_github.url, name="web")
    number = propose(on_github, "hooks", {".claude/settings.json": "{}"}, fork=True)
    robot_does('say("Done.")')
    check_out = ButtonCall("work_on", {"repo": "web", "ref": f"#{number}"})
    message = Message("Fix it", agent="robot", call=check_out)
    admin = Person()

    refused = await take_turn(await new_context(), "one", message)
    allowed = await take_turn(replace(await new_context(), approver=admin), "two", message)

    assert "only if an admin agrees" in refused.error
    assert (allowed.text, admin.asked[0].admins_only) == ("Done.", True)
