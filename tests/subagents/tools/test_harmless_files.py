"""Tracked files with a secret's name that hold no secret, wherever Gofer meets them."""

import pytest

from subagents.checkouts.card_actions import TurnRecord, undo_turn
from tests.support.mirrors import mirror_of
from tests.support.projects import configure, push_to
from tests.support.pushing import OPEN, change, differs, only_pull, shell, write
from tests.support.reading import searcher
from tests.support.tools import run_with

pytestmark = pytest.mark.usefixtures("open_profile")

PASSWORD = "DB_PASS=plum-cake-77\n"
FILES = {
    ".npmrc": "save-exact=true\n",
    ".env.test": "NODE_ENV=test\nPORT=3000\n",
    ".env.ci": f"PORT=4000\n{PASSWORD}",
}


def edit(path, old, new):
    return "edit_file", {"path": f"api/{path}", "old": old, "new": new}


async def fetch(new_context):
    [mirror] = (await new_context()).scope.repositories
    await mirror.fetch([mirror])


@pytest.fixture
def api(make_repo):
    return make_repo("api", FILES).write({".env.local": "PORT=5000\n"})


@pytest.fixture
async def hosted(on_github, new_context):
    push_to(on_github, "main", FILES)
    await mirror_of((await new_context()).engine, on_github.url)
    return on_github


async def test_file_tools_open_only_what_is_tracked_and_harmless_now(api, new_context):
    (api.path / "link").symlink_to(".env.local")
    async with run_with(await new_context()) as agent:
        assert "save-exact=true" in await agent.ok("read_file", path="api/.npmrc")
        assert await agent.ok("glob", pattern="api/.env*") == "api/.env.test"
        for path in (".", "api/.env.test"):
            assert await agent.ok("grep", pattern="PORT", path=path) == "api/.env.test:2: PORT=3000"

        api.write({".env.test": f"PORT=3000\n{PASSWORD}"})

        assert await agent.ok("grep", pattern="PORT") == "No line matches."
        for name in (".env.test", ".env.ci", ".env.local", "link"):
            assert "secret file" in (await agent.call("read_file", path=f"api/{name}")).text


async def test_a_mirror_is_read_by_the_same_rule(hosted, turn):
    assert "save-exact=true" in await turn(("read_file", {"path": "api/.npmrc"}))
    assert "secret file" in await turn(("read_file", {"path": "api/.env.ci"}))
    assert await turn(("grep", {"pattern": "PORT"})) == "api/.env.test:2: PORT=3000"


async def test_history_shows_no_version_that_held_a_secret(api, new_context):
    (api.path / ".env.local").unlink()
    api.commit("Take the password out", {".env.ci": "PORT=4000\n"})
    api.commit("Move the port", {".env.ci": "PORT=4001\n"})
    async with run_with(await new_context()) as agent:
        assert "PORT=4001" in await agent.ok("git_show", path="api/.env.ci")
        assert "PORT=4001" in await agent.ok("git_blame", path="api/.env.ci")
        assert "Move the port" in await agent.ok("git_log", path="api/.env.ci")
        closed = [
            await agent.call("git_show", rev="HEAD~1"),
            await agent.call("git_diff", base="HEAD~2", head="HEAD"),
            await agent.call("git_blame", path="api/.env.ci", rev="HEAD~2"),
            await agent.call("git_log", path="api/.env.ci", text="plum"),
            await agent.call("git_log", text="plum"),
        ]
    for result in closed:
        assert not any(
            word in result.text for word in ("plum", "4000", "Take the password out\n  api")
        )
    assert closed[-1].text == "No commit matches."


def test_a_review_reads_a_diff_only_if_both_sides_are_harmless(api, gofer, model):
    api.write({".npmrc": "save-exact=false\n", ".env.ci": "PORT=4001\n", ".env.test": PASSWORD})
    model.will({"findings": []})

    ran = gofer("review")

    sent = model.requests[-1].text
    assert "save-exact=true" in sent and "save-exact=false" in sent
    assert not any(value in sent for value in ("plum", "3000", "4001", "5000"))
    assert ".env.test:1 seems to add a secret" in ran.out + ran.err


def test_search_and_explain_read_them(api, gofer, model):
    model.handler = searcher(["port"], "PORT")
    assert ".env.test" in gofer("search", "which port").out
    assert "4000" not in model.requests[-1].text and "5000" not in model.requests[-1].text

    model.handler = None
    model.will("The port is taken.")
    gofer("explain", stdin="Error: bad port at .env.test:2\nand at .env.ci:1\n")
    assert "PORT=3000" in model.requests[-1].text and "4000" not in model.requests[-1].text


async def test_a_test_run_has_them_and_names_the_others(sandbox, hosted, turn):
    configure(test="grep -q exact .npmrc && grep -q 3000 .env.test && echo both here; cat .env.ci")

    said = await turn(("run_tests", {}))

    assert "both here" in said and "without .env.ci" in said and "plum" not in said


async def test_an_edit_is_committed_only_while_it_is_harmless(writing, hosted, turn):
    said = await turn(edit(".npmrc", "true", "false"), edit(".env.test", "PORT=3000\n", PASSWORD))
    assert "may now hold a secret" in said
    assert "secret file" in await turn(write(".env.new", "PORT=1\n"))

    await turn(OPEN)

    assert differs(hosted, only_pull(hosted)[1]) == [".npmrc"]
    assert ".env.test (a secret file)" in turn.person.asked[-1].detail


async def test_a_merge_opens_and_closes_files_and_reverts_neither(writing, hosted, turn):
    await turn(change(3, "up()"))
    push_to(hosted, "main", {".env.ci": "PORT=4001\n", ".env.test": PASSWORD})

    await turn(("merge_branch", {}))

    assert "secret file" in await turn(("read_file", {"path": "api/.env.test"}))
    await turn(("read_file", {"path": "api/.env.ci"}), edit(".env.ci", "4001", "4002"), OPEN)
    assert differs(hosted, only_pull(hosted)[1]) == [".env.ci", "app.py"]


async def test_undo_takes_back_such_a_merge(writing, hosted, turn, new_context):
    await turn(change(3, "up()"))
    push_to(hosted, "main", {".env.ci": "PORT=4001\n", ".env.test": PASSWORD})
    await turn(("merge_branch", {}))

    await undo_turn(await new_context(), TurnRecord.of("one", "1", "", turn.agent.cards))

    assert "3000" in await turn(("read_file", {"path": "api/.env.test"}))
    assert "secret file" in await turn(("read_file", {"path": "api/.env.ci"}))


async def test_a_merge_in_the_shell_opens_and_closes_them_too(
    sandbox, writing, hosted, turn, new_context
):
    await turn(change(3, "up()"), OPEN)
    push_to(hosted, "main", {".env.ci": "PORT=4001\n", ".env.test": PASSWORD})
    await fetch(new_context)

    await turn(shell("merge origin/main"), OPEN)

    assert differs(hosted, only_pull(hosted)[1]) == ["app.py"]
    assert "4001" in await turn(("read_file", {"path": "api/.env.ci"}))
    assert "secret file" in await turn(("read_file", {"path": "api/.env.test"}))
    assert "plum" not in await turn(("bash", {"command": "cat api/.env.test"}))


async def test_edits_in_place_are_on_the_card_and_can_be_undone(sandbox, api, turn, new_context):
    said = await turn(("bash", {"command": "cat api/.env.*"}))
    assert "PORT=3000" in said and "4000" not in said and "5000" not in said

    command = "cd api && sed -i s/true/false/ .npmrc && echo DB_PASS=sunflower >> .env.test"
    await turn(("bash", {"command": command}))

    [card] = turn.agent.cards
    assert [(file.path, file.added, file.removed) for file in card.files] == [(".npmrc", 1, 1)]
    checkpoint = turn.agent.context.workbench.checkpoint.copies.id
    context = await new_context()
    await undo_turn(context, TurnRecord("one", context.caller.user_id, checkpoint, []))
    assert api.git("status", "--short") == "?? .env.local"


async def test_the_env_file_where_gofer_starts_is_only_read(sandbox, api, turn, monkeypatch):
    api.commit("Add defaults", {".env": "PORT=3000\n"})
    monkeypatch.chdir(api.path)

    assert "3000" in await turn(("read_file", {"path": "api/.env"}))
    assert "only a person" in await turn(write(".env", "PORT=1\n"))
    await turn(("bash", {"command": "echo PORT=1 > api/.env"}))

    assert (api.path / ".env").read_text() == "PORT=3000\n"
