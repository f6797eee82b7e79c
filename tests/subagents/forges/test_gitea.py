"""What a real Gitea does and GitHub does not."""

from dataclasses import replace

import pytest

from subagents.forges.facts import ForgeError
from subagents.forges.pages import run_page
from subagents.git.remote import parse_remote
from tests.support.gitea import Runner
from tests.support.mirrors import branch
from tests.support.projects import propose


@pytest.fixture
async def forges(on_gitea, new_context):
    return (await new_context()).engine.forges


async def test_a_run_that_the_next_push_cancels_has_not_failed(on_gitea, forges):
    workflow = "on: push\njobs:\n  unit: {runs-on: none, steps: [{run: pytest}]}\n"
    first = on_gitea.repo.commit("Add CI", {".gitea/workflows/ci.yml": workflow})
    remote = await forges.at(parse_remote(on_gitea.url))

    async def state_other_than(*states):
        while (state := (checks := await remote.checks(first)) and checks.state) in states:
            pass
        return state

    on_gitea.push("main")
    assert await state_other_than(None) == "running"
    on_gitea.repo.commit("Next"), on_gitea.push("main")
    assert await state_other_than("running") == "cancelled"


@pytest.mark.parametrize("on", ["release", "{push: {tags: ['*']}}"])
async def test_a_release_that_fails_does_not_turn_the_branch_red(on_gitea, forges, on):
    def release():
        on_gitea.call("author", "POST", "/releases", tag_name="v1", target_commitish="main")

    on_gitea.fail_a_job("main", ["No credentials"], on=on, then=release)
    on_gitea.status("main", "build (debug)", "success")
    remote = await forges.at(parse_remote(on_gitea.url))
    sha = on_gitea.repo.git("rev-parse", "main")

    assert "failing" in {check.state for check in await remote.all_checks(sha)}
    assert (await remote.checks(sha, "main")).state == "passing"
    assert await remote.jobs_of_commit(sha, "main") == []


async def test_a_push_that_fails_turns_the_branch_red_for_any_token(
    gitea, on_gitea, new_context, set_env
):
    page = run_page(on_gitea.fail_a_job("main", ["1 failed"]))
    for who in ("gofer", gitea.outsider(on_gitea)):
        set_env(**gitea.settings(who=who))
        remote = await (await new_context()).engine.forges.at(parse_remote(on_gitea.url))

        checks = await remote.checks(on_gitea.repo.git("rev-parse", "main"), "main")

        assert checks.state == "failing"

    with pytest.raises(ForgeError, match=r"on Gitea 1\.25 it must be an owner"):
        await remote.jobs_of_commit(on_gitea.repo.git("rev-parse", "main"))
    on_gitea.call("gofer", "PATCH", "", has_actions=False)
    with pytest.raises(ForgeError, match="Actions are off"):
        await remote.jobs_of_run(page)


async def test_a_run_of_several_jobs_is_read_as_it_goes_on(on_gitea, forges):
    workflow = """\
on: push
jobs:
  build: {runs-on: linux, steps: [{run: make}]}
  unit: {runs-on: linux, needs: build, steps: [{run: pip install .}, {run: pytest}]}
"""
    runner = Runner(on_gitea)
    sha = on_gitea.repo.commit("Add CI", {".gitea/workflows/ci.yml": workflow})
    on_gitea.push("main")
    remote = await forges.at(parse_remote(on_gitea.url))

    runner.finish(runner.take_job(), "SUCCESS")
    # Gitea goes on calling the second job blocked, though it needs no person.
    assert (await remote.checks(sha)).state == "running"

    runner.finish(runner.take_job(), "SUCCESS", "FAILURE")
    page = run_page(on_gitea.newest_run_page())
    unit, build = await remote.jobs_of_run(replace(page, job=1))
    assert (unit.name, unit.has_failed, build.has_failed) == ("unit", True, False)
    # This version calls both steps failed, and the first must not be blamed.
    assert unit.step is None

    assert not remote.can_rerun
    with pytest.raises(ForgeError, match="Press Re-run"):
        await remote.rerun_failed_jobs(unit.run)
    with pytest.raises(ForgeError, match="has no run 2 among"):
        await remote.jobs_of_run(replace(page, run=2))


async def test_a_newcomers_run_waits_for_approval(gitea, on_gitea, forges):
    workflow = "on: pull_request\njobs:\n  unit: {runs-on: none, steps: [{run: pytest}]}\n"
    newcomer = gitea.outsider(on_gitea)
    on_gitea.call("gofer", "PUT", f"/collaborators/{newcomer}", permission="read")
    branch(on_gitea.repo, "topic", {".gitea/workflows/ci.yml": workflow})
    on_gitea.push("topic")
    on_gitea.call(newcomer, "POST", "/forks", name="api")
    on_gitea.call(newcomer, "POST", "/pulls", head=f"{newcomer}:topic", base="main", title="Mine")
    remote = await forges.at(parse_remote(on_gitea.url))

    while not (checks := await remote.checks(on_gitea.repo.git("rev-parse", "topic"))):
        pass

    assert checks.state == "waiting"


async def test_nothing_waits_where_nothing_can_be_merged(gitea, on_gitea, forges):
    owner = on_gitea.name.partition("/")[0]
    gitea.call("gofer", "POST", f"/orgs/{owner}/repos", name="empty")
    assert await (await forges.at(parse_remote(f"{gitea.url}/{owner}/empty"))).pulls() == []
    with pytest.raises(ForgeError, match="did not find what"):
        await (await forges.at(parse_remote(f"{gitea.url}/{owner}/missing"))).pulls()

    propose(on_gitea, "topic")
    remote = await forges.at(parse_remote(on_gitea.url))
    for change in ({"archived": True}, {"archived": False, "has_pull_requests": False}):
        on_gitea.call("gofer", "PATCH", "", **change)
        assert await remote.pulls() == []


async def test_issues_that_are_off_are_not_blamed_on_the_token(on_gitea, forges):
    on_gitea.call("gofer", "PATCH", "", has_issues=False)

    with pytest.raises(ForgeError, match="Issues are off"):
        await (await forges.at(parse_remote(on_gitea.url))).post_issue("Title", "Body")


def test_a_merged_pull_request_can_be_reviewed_but_not_posted_on(
    on_gitea, writing, light_model, gofer
):
    number = propose(on_gitea, "topic")
    while not on_gitea.call("author", "GET", f"/pulls/{number}")["mergeable"]:
        pass
    on_gitea.call("author", "POST", f"/pulls/{number}/merge", Do="merge")
    gofer("repo", "add", on_gitea.url)
    light_model.will({"findings": []})

    assert "merged or closed" in gofer("review", "--changes", "#1", "--post").err
    assert light_model.requests == []
    assert "(1 file, +2 −0)" in gofer("review", "--changes", "#1").err


@pytest.mark.parametrize("is_admin", [True, False])
async def test_only_an_account_that_may_push_is_a_writer(on_gitea, set_env, new_context, is_admin):
    gitea = on_gitea.gitea
    on_gitea.let_only_read("stranger")
    if not is_admin:
        set_env(**gitea.settings(who="author"))
        [owners] = gitea.call("gofer", "GET", f"/orgs/{on_gitea.name.partition('/')[0]}/teams")
        on_gitea.ask_team(propose(on_gitea, "topic"), "developers", ["author", "renovate-bot"])
        for name in ("author", "renovate-bot"):
            gitea.call("gofer", "DELETE", f"/teams/{owners['id']}/members/{name}")
    forges = (await new_context()).engine.forges
    forge = await forges.at(parse_remote(on_gitea.url))

    names = ("reviewer", "renovate-bot", "stranger", "nobody")
    assert [await forge.may_write(name) for name in names] == [True, True, False, False]


async def test_a_team_that_only_reads_is_not_taken_for_writers(on_gitea, set_env, new_context):
    gitea = on_gitea.gitea
    set_env(**gitea.settings(who=gitea.outsider(on_gitea)))
    on_gitea.let_only_read("stranger")
    rights = {"permission": "read", "units": ["repo.code", "repo.pulls"]}
    path = f"/orgs/{on_gitea.name.partition('/')[0]}/teams"
    team = gitea.call("gofer", "POST", path, name="qa", includes_all_repositories=True, **rights)
    gitea.call("gofer", "PUT", f"/teams/{team['id']}/members/stranger")
    forge = await (await new_context()).engine.forges.at(parse_remote(on_gitea.url))

    with pytest.raises(ForgeError, match="Make Gofer's account an admin"):
        await forge.may_write("stranger")
