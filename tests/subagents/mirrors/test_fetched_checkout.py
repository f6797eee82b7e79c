"""A checkout that nobody has fetched is read as its remote is now, and is left as it was."""

import asyncio

import pytest

from subagents.base.files import remove_tree
from subagents.mirrors.transfer import Transfer
from tests.support.clones import branch_by_command
from tests.support.mirrors import branch, by
from tests.support.projects import COMMIT, configure, edited, propose
from tests.support.repos import Repo, contents
from tests.support.tools import run_with

NO_BUG = "test ! -e bug"


@pytest.fixture
def mine(origin, workspace):
    return origin.clone(workspace / "api")


def conflicts(gofer):
    found = gofer("radar", "--json").json["overlaps"]
    return sorted(sorted([one["a"], one["b"]]) for one in found if one["conflicts"])


def test_the_radar_compares_the_remotes_branches_with_unpushed_ones(gofer, origin, mine):
    branch(mine, "mine", {"app.py": "mine\n"})
    branch(origin, "theirs", {"app.py": "theirs\n"})
    before = contents(mine.path)

    assert conflicts(gofer) == [["mine", "theirs"]]
    origin.git("branch", "-D", "theirs")
    assert conflicts(gofer) == []
    assert contents(mine.path) == before


@pytest.mark.parametrize("start", ["topic", "main"], ids=["pushed to", "force-pushed"])
def test_a_local_copy_with_no_work_of_its_own_is_not_judged(gofer, origin, mine, start):
    branch(origin, "topic", {"app.py": "topic\n"})
    mine.git("fetch")
    mine.git("branch", "topic", "origin/topic")
    branch(origin, "other", {"app.py": "agreed\n"})
    branch(origin, "topic", {"app.py": "agreed\n", "more": ""}, start=start)

    assert conflicts(gofer) == []


def test_the_radar_tests_branches_as_they_are_on_the_remote(sandbox, gofer, origin, mine):
    branch(origin, "left", {"left": ""})
    branch(origin, "right", {"right": ""})
    command = "git log --oneline 2>errors && test ! -s errors && ! test -e left -a -e right"

    [found] = gofer("radar", "--test", "--run", command, "--json").json["breaks"]

    assert sorted(found["branches"]) == ["left", "right"]


def test_a_bisect_goes_on_to_the_default_branch_when_a_stale_head_passes(
    sandbox, gofer, origin, mine
):
    culprit = origin.commit("Break it", {"bug": ""})
    origin.commit("Later", {"later": ""})

    found = gofer("bisect", "--run", NO_BUG, "--json").json

    assert found["commit"] == culprit and "has moved on" in found["notices"][0]
    assert gofer("bisect", "--run", NO_BUG, "--bad", "HEAD", "--json").json["commit"] is None
    assert not mine.git("cat-file", "-t", culprit, check=False)


def test_a_pull_request_is_reviewed_and_posted_from_a_checkout(
    project, writing, light_model, gofer, workspace
):
    mine = project.repo.clone(workspace / "api")
    mine.git("remote", "set-url", "origin", project.url)
    propose(project, "topic", edited(line_9="pay(twice)"))
    finding = {"path": "app.py", "line": 9, "severity": "high", "message": "It pays twice."}
    light_model.will({"findings": [finding]})
    before = contents(mine.path)

    ran = gofer("review", "api", "--changes", "#1", "--post")

    [(_, _, comments)] = project.reviews_by_gofer(1)
    assert (ran.code, list(comments)) == (0, [("app.py", 9)])
    assert contents(mine.path) == before


@pytest.mark.parametrize("remote", ["origin", "upstream"])
def test_a_branch_is_found_by_its_plain_name(light_model, gofer, origin, mine, remote):
    mine.git("remote", "rename", "origin", remote, check=False)
    branch(origin, "rename", {"app.py": "renamed\n"})
    light_model.will(COMMIT)

    assert gofer("commit-msg", "--changes", "rename").code == 0
    assert "+renamed" in light_model.requests[0].text


def test_a_fetched_branch_is_found_by_its_plain_name_with_the_remote_gone(
    light_model, gofer, origin, mine
):
    branch(origin, "rename", {"app.py": "renamed\n"}, {"second": "commit\n"})
    mine.git("fetch")
    remove_tree(origin.path)
    light_model.will(COMMIT)

    assert gofer("commit-msg", "--changes", "rename").code == 0
    assert "+renamed" in light_model.requests[0].text


def test_a_remote_that_is_down_is_said_to_be(gofer, on_github, forge, workspace):
    mine = on_github.repo.clone(workspace / "api")
    mine.git("remote", "set-url", "origin", on_github.url)
    forge.interfere = lambda request: (503, {}, b"")

    ran = gofer("radar", "--json")

    assert "api may be out of date: the remote is unreachable" in ran.json["notices"][0]


def test_a_host_that_the_operator_has_not_named_is_not_contacted(gofer, mine, forge, monkeypatch):
    for name in ("GITHUB_TOKEN", "GITHUB_API_URL"):
        monkeypatch.delenv(name)
    mine.git("remote", "set-url", "origin", f"{forge.url}/acme/api.git")

    ran = gofer("radar", "--json")

    assert "as of their last git fetch" in ran.json["notices"][0] and forge.seen == []


async def test_a_remote_cannot_open_a_repository_that_the_checkout_is_no_clone_of(
    make_repo, tmp_path, new_context, open_profile
):
    private = Repo.create(tmp_path / "private", {"pay.csv": "salaries\n"})
    make_repo("api").git("remote", "add", "origin", str(private.path))

    async with run_with(await new_context()) as agent:
        for _ in range(2):
            shown = await agent.call("git_diff", head="origin/main")
            begun = await agent.call("work_on", ref="main")
            assert "salaries" not in shown.text and "no commit in common" in begun.text


def test_commits_that_the_checkout_has_pruned_are_fetched_again(gofer, origin, mine):
    branch(origin, "left", {"app.py": "left\n"}, {"more": ""})
    mine.git("fetch")
    assert conflicts(gofer) == []
    mine.git("update-ref", "-d", "refs/remotes/origin/left")
    mine.git("reflog", "expire", "--expire=now", "--all")
    mine.git("gc", "--prune=now")
    branch(origin, "right", {"app.py": "right\n"})

    assert conflicts(gofer) == [["left", "right"]]


def test_a_bare_repository_does_not_follow_the_folder_that_it_was_made_from(
    gofer, origin, workspace
):
    origin.clone(workspace / "api.git", "--bare")
    branch(origin, "left", {"app.py": "left\n"})
    branch(origin, "right", {"app.py": "right\n"})

    assert conflicts(gofer) == []


def test_a_shallow_clone_is_brought_up_to_date(gofer, origin, workspace):
    origin.commit("Second", {"second": ""})
    origin.clone(workspace / "api", "--depth=1")
    branch(origin, "left", {"app.py": "left\n"}, env=by("Left"))
    branch(origin, "right", {"app.py": "right\n"}, env=by("Right"))

    assert conflicts(gofer) == [["left", "right"]]


async def test_the_shell_of_gofers_own_checkout_has_the_remotes_branches(
    sandbox, origin, mine, new_context, open_profile
):
    configure(write=True)
    branch(origin, "topic", {"theirs": "pushed just now\n"})

    async with run_with(await new_context(), "one") as agent:
        await agent.ok("work_on", ref="main")
        shown = await agent.ok("bash", command="git -C api show origin/topic:theirs")

    assert shown == "pushed just now"


async def test_the_history_tools_know_what_was_pushed_just_now(origin, mine, new_context):
    origin.commit("Land the retries", {"retries.py": "5\n"})
    branch(origin, "rename", {"app.py": "renamed\n"})
    mine.write({"app.py": "uncommitted\n"})

    async with run_with(await new_context(channel_id="1")) as agent:
        assert "Land the retries" in await agent.ok("git_log")
        assert "+renamed" in await agent.ok("git_show", rev="rename")
        assert "+renamed" in await agent.ok("git_diff", head="rename")
        assert "renamed" in await agent.ok("git_blame", path="api/app.py", rev="rename")
        assert "+uncommitted" in await agent.ok("git_diff")


async def test_a_guarded_file_stays_hidden_on_a_branch_that_only_the_remote_has(
    origin, workspace, new_context, set_env
):
    set_env(GOFER_DENY="read_file(api/hr)")
    origin.commit("Pay", {"hr/pay": "salaries\n"})
    origin.clone(workspace / "api")
    branch_by_command(origin, "moved", "mv hr open")
    branch(origin, "moved", {"open/pay": "salaries\nraised\n"}, start="moved")

    async with run_with(await new_context()) as agent:
        shown = await agent.ok("git_show", rev="moved")

    assert "a guarded file" in shown and "salaries" not in shown


def test_a_local_branch_that_has_diverged_is_said_to_have(
    sandbox, light_model, gofer, origin, mine
):
    mine.commit("Unpushed", {"mine": ""})
    culprit = origin.commit("Break it", {"bug": ""})
    light_model.will(COMMIT)

    assert "lacks 1 commit of the remote's" in gofer("commit-msg", "--changes", "main").err
    assert gofer("bisect", "--run", NO_BUG, "--json").json["commit"] == culprit


def test_a_partial_clones_long_first_fetch_is_waited_for(
    gofer, origin, workspace, set_env, monkeypatch
):
    origin.git("config", "uploadpack.allowFilter", "true")
    mine = origin.clone(workspace / "api", "--filter=blob:none")
    branch(origin, "theirs", {"app.py": "theirs\n"})
    branch(mine, "mine", {"app.py": "mine\n"})
    set_env(GOFER_GIT_TIMEOUT=2)
    update = Transfer.update

    async def slow_update(transfer):
        await asyncio.sleep(2.1)
        return await update(transfer)

    monkeypatch.setattr(Transfer, "update", slow_update)

    assert conflicts(gofer) == [["mine", "theirs"]]


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_what_a_partial_clone_lacks_is_fetched(gofer, origin, workspace, kind):
    branch(origin, "theirs", {"app.py": "theirs\n"})
    origin.git("config", "uploadpack.allowFilter", "true")
    mine = origin.clone(workspace / "api", f"--filter={kind}")
    branch(mine, "mine", {"app.py": "mine\n"})

    assert conflicts(gofer) == [["mine", "theirs"]]
    branch(origin, "later", {"app.py": "later\n"})
    mine.git("fetch")
    assert len(conflicts(gofer)) == 3
