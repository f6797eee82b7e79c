"""A rule means the same files wherever Gofer is started, and whichever way it is asked."""

from pathlib import Path

import pytest

from tests.support.agents import call
from tests.support.repos import Repo
from tests.support.tools import run_with, with_mirror

MARKER = "marker"
DRAFT = {"type": "fix", "subject": "retry webhooks"}
RULE = "read_file(api/fixtures/customers)"
CUSTOMERS = "fixtures/customers/all.csv"


@pytest.fixture
def api(make_repo, set_env):
    set_env(GOFER_DENY=RULE, GOFER_WARM="false")
    api = make_repo("api", {CUSTOMERS: f"{MARKER} 1\n", "src/app.py": "port = 1\n"})
    return api.stage({CUSTOMERS: f"{MARKER} 2\n", "src/app.py": "port = 2\n"})


@pytest.fixture(params=["set", "unset"])
def either_workspace(request, monkeypatch):
    if request.param == "unset":
        monkeypatch.delenv("GOFER_WORKSPACE")


def sent(model):
    return "\n".join(request.text for request in model.requests)


@pytest.mark.parametrize("folder", ["..", ".", "api", "api/src", "api/fixtures/customers"])
def test_an_errand_keeps_to_it_from_every_folder(
    api, either_workspace, gofer, model, monkeypatch, folder
):
    monkeypatch.chdir(folder)
    model.will(DRAFT)

    assert gofer("commit-msg").code == 0
    assert ("port = 2" in sent(model), MARKER in sent(model)) == (True, False)


@pytest.mark.parametrize(("folder", "prefix"), [("..", "workspace/api/"), ("api/src", "")])
def test_an_assignment_keeps_to_it(api, gofer, model, monkeypatch, folder, prefix):
    monkeypatch.delenv("GOFER_WORKSPACE")
    monkeypatch.chdir(folder)
    model.will(
        call("read_file", path=prefix + CUSTOMERS),
        call("grep", pattern="mar.er|port"),
        call("git_show", rev="HEAD"),
        call("bash", command="grep -r ark .; git log -p"),
        "Done.",
    )

    gofer("--task", "look around", "--profile", "open")

    assert ("port = 2" in sent(model), MARKER in sent(model)) == (True, False)


@pytest.mark.parametrize("place", ["checkout", "linked worktree"])
def test_the_commit_hook_keeps_to_it(api, either_workspace, gofer, light_model, tmp_path, place):
    assert gofer("hook", "install", "--timeout", "300").code == 0
    if place == "linked worktree":
        api.git("worktree", "add", "-q", str(tmp_path / "elsewhere"))
        api = Repo(tmp_path / "elsewhere").stage({CUSTOMERS: MARKER, "src/app.py": "port = 2\n"})
    light_model.will(DRAFT)

    api.git("commit", "-q", env={"GIT_EDITOR": "true"})

    assert ("port = 2" in sent(light_model), MARKER in sent(light_model)) == (True, False)


def test_a_rule_in_the_parents_env_file_holds_after_cd(api, gofer, model, monkeypatch):
    monkeypatch.delenv("GOFER_WORKSPACE")
    monkeypatch.delenv("GOFER_DENY")
    Path(".env").write_text(f"GOFER_DENY={RULE}\n")
    monkeypatch.chdir("api/src")
    model.will(DRAFT)

    assert gofer("commit-msg").code == 0
    assert MARKER not in sent(model)


async def test_it_holds_in_worktrees_bare_clones_and_mirrors_of_another_name(
    api, workspace, tmp_path, new_context
):
    api.git("worktree", "add", "-q", "../hotfix")
    api.clone(workspace / "api.git", "--bare")
    context = await with_mirror(await new_context(), "copy", api.clone(tmp_path / "origin/api"))
    async with run_with(context) as agent:
        for name in ("hotfix", "api.git", "copy"):
            assert (await agent.call("read_file", path=f"{name}/{CUSTOMERS}")).status == "denied"
            assert "port" in await agent.ok("read_file", path=f"{name}/src/app.py")


async def test_a_rule_written_inside_a_repository_holds_from_above_but_no_deeper(
    make_repo, set_env, new_context
):
    set_env(GOFER_DENY="Read(hr/**)")
    make_repo("app", {"hr/pay": "1", "docs/hr/guide": "2"})
    is_guarded = (await new_context()).permissions.guard("read_file")

    assert (is_guarded("app/hr/pay"), is_guarded("app/docs/hr/guide")) == (True, False)


async def test_an_allow_rule_starts_only_at_the_workspace(make_repo, set_env, new_context):
    set_env(GOFER_ALLOW="write_file(docs/**), write_file(workspace)")
    make_repo("api")
    async with run_with(await new_context()) as agent:
        await agent.ok("write_file", path="docs/new", content="x")
        assert (await agent.call("write_file", path="api/docs/new", content="x")).status == "denied"


async def test_the_name_of_the_workspace_itself_guards_nothing(make_repo, set_env, new_context):
    set_env(GOFER_DENY="read_file(workspace), read_file(workspace/**)")
    make_repo("api")
    is_guarded = (await new_context()).permissions.guard("read_file")

    assert (is_guarded("api/README.md"), is_guarded("api/workspace/a")) == (False, True)


def test_doctor_names_a_rule_that_matches_nothing(gofer, make_repo, set_env):
    make_repo("api", {"app/hr/pay": "1", ".gitignore": "*.db\n"}).write({"dev.db": "1"})
    set_env(GOFER_DENY="Read(hr/**), read_file(api/app/hrr), read_file(*.db), write_file(api/app)")
    set_env(GOFER_ALLOW="write_file(app/hr), bash(ls)")

    checks = [it for it in gofer("doctor", "--json").json["checks"] if it["name"] == "rules"]

    assert [(it["status"], it["detail"], it["fix"]) for it in checks] == [
        ("warning", "write_file(app/hr) in allow matches nothing.", "Try write_file(api/app/hr)."),
        ("warning", "read_file(hr/**) in deny matches nothing.", "Try read_file(api/app/hr/**)."),
        (
            "warning",
            "read_file(api/app/hrr) in deny matches nothing.",
            "Try read_file(api/app/hr).",
        ),
        ("ok", "read_file(*.db) in deny matches api/dev.db", None),
        ("ok", "write_file(api/app) in deny matches api/app", None),
    ]


def test_doctor_names_a_rule_that_lacks_its_repositorys_name(gofer, make_repo, set_env):
    make_repo("app", {"hr/pay": "1"})
    set_env(GOFER_DENY="Read(hr/**)")

    [check] = [it for it in gofer("doctor", "--json").json["checks"] if it["name"] == "rules"]

    assert "matches nothing from the top of the workspace" in check["detail"]
    assert (check["status"], check["fix"]) == ("warning", "To be sure, write read_file(app/hr/**).")
