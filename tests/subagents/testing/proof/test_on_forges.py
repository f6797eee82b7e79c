"""A pull request's proof: with the others, posted, and on Gofer's own."""

import pytest

from tests.support.mirrors import mirror_of
from tests.support.projects import COMMIT, configure, is_on_gitlab, propose, push_to
from tests.support.pushing import OPEN, only_pull, write
from tests.support.refunds import APP, COMMAND, FIXED, PROVEN, start_refunds
from tests.support.runners import suite
from tests.support.tools import Person, run_with

pytestmark = pytest.mark.usefixtures("sandbox")


@pytest.fixture
def mirrored(project, gofer):
    start_refunds(project)
    assert gofer("repo", "add", project.url).code == 0
    return project


def test_it_is_one_status_and_one_comment_that_follows_each_push(mirrored, gofer):
    mirrored.protect(checks=["gofer/proof"])
    number = propose(mirrored, "fix", FIXED)
    first = mirrored.repo.git("rev-parse", "fix")
    if is_on_gitlab(mirrored):  # There the status joins the pipeline that must succeed.
        mirrored.pipeline("fix", {"unit": "success"})

    gofer("prove", "--changes", f"#{number}", "--post")
    [comment] = mirrored.comments_by_gofer(number)
    assert "**This pull request is not proven: it has no test**" in comment
    assert mirrored.statuses_of(first) == {"gofer/proof": "failure"}
    assert not mirrored.can_merge(number)

    second = push_to(mirrored, "fix", PROVEN)
    if is_on_gitlab(mirrored):
        mirrored.pipeline("fix", {"unit": "success"})
    posted = gofer("prove", "--changes", f"#{number}", "--post", "--json").json
    again = gofer("prove", "--changes", f"#{number}", "--post", "--json").json

    [comment] = mirrored.comments_by_gofer(number)
    assert f"is proven** at {second[:10]}" in comment and "test_rounds fails without it" in comment
    assert (posted["posted"]["is_new"], again["posted"]["is_new"]) == (True, False)
    assert mirrored.can_merge(number)


def test_only_a_pull_request_can_be_posted_and_only_with_writing_on(on_github, gofer):
    start_refunds(on_github, write=False)
    gofer("repo", "add", on_github.url)
    number = propose(on_github, "fix", PROVEN)

    assert "needs a pull request" in gofer("prove", "--changes", "fix", "--post").err
    assert "write = true" in gofer("prove", "--changes", f"#{number}", "--post").err


@pytest.mark.parametrize("project", ["github", "gitlab"], indirect=True)
def test_it_is_tested_with_the_other_pull_requests(mirrored, gofer):
    number = propose(mirrored, "fix", PROVEN)
    relies = propose(mirrored, "relies", {"test_down.py": suite(down="assert app.refund(1) == 0")})
    harmless = propose(mirrored, "harmless")
    broken = propose(mirrored, "broken", {"test_red.py": suite(red="assert False")})
    clashes = propose(mirrored, "clashes", {"app.py": APP.replace("// 2", ">> 1")})
    fork = propose(mirrored, "forked", fork=True)
    propose(mirrored, "drafted", {"test_draft.py": suite(red="assert False")}, draft=True)
    mirrored.repo.git("checkout", "-q", "harmless")
    push_to(mirrored, "harmless", {"harmless.py": "ONE = 1\n"})

    lines = gofer("prove", "--changes", f"#{number}").out.splitlines()

    sign = "!" if is_on_gitlab(mirrored) else "#"
    assert lines[0] == f"api{sign}{number} is proven"
    assert lines[-4:] == [
        f"❌ breaks test_down.T.test_down together with {sign}{relies}",
        f"⚠️ conflicts with {sign}{clashes}",
        f"✅ passes together with {sign}{harmless}",
        f"⚪ no verdict with {sign}{broken}, {sign}{fork}: a fork's, or broken by itself",
    ]


async def test_an_agent_cannot_prove_a_fork_without_an_admin(on_github, open_profile, new_context):
    start_refunds(on_github)
    await mirror_of((await new_context()).engine, on_github.url)
    own = propose(on_github, "fix", PROVEN)
    fork = propose(on_github, "forked", FIXED, fork=True)

    async with run_with(await new_context()) as agent:
        proven = await agent.ok("prove", changes=f"#{own}")
        refused = await agent.call("prove", changes=f"#{fork}")
        sha = on_github.numbered(fork)["head"]["sha"]
        as_a_base = await agent.call("prove", changes=f"{sha}..fix")

    assert as_a_base.status == "denied"
    assert proven.startswith(f"proven: api#{own} is proven")
    assert (refused.status, "admin's yes" in refused.text) == ("denied", True)


async def test_the_agent_hears_of_a_missing_test_before_anyone_is_asked(
    project, model, open_profile, new_context
):
    start_refunds(project)
    await mirror_of((await new_context()).engine, project.url)
    model.handler = lambda request: COMMIT
    person = Person()

    async with run_with(await new_context(), "one", approver=person) as agent:
        await agent.ok("edit_file", path="api/app.py", old="cents // 2", new="(cents + 1) // 2")
        told = await agent.call(OPEN[0], **OPEN[1])
        assert ("it has no test" in told.text, person.asked, project.pulls_by_gofer()) == (
            True,
            [],
            [],
        )
        tool, arguments = write("test_rounds.py", suite(rounds="assert app.refund(3) == 2"))
        await agent.ok(tool, **arguments)
        assert (await agent.ok("prove")).startswith("proven")
        await agent.ok(OPEN[0], **OPEN[1])

    pull, head = only_pull(project)
    [asked] = person.asked
    assert "test_rounds fails without it" in asked.detail and "**It is proven**" in pull["body"]
    assert project.statuses_of(project.repo.git("rev-parse", head)) == {"gofer/proof": "success"}
    assert "test_rounds fails without it" in project.comments_by_gofer(pull["number"])[0]


async def test_a_push_runs_no_test_that_nobody_has_allowed(on_github, model, set_env, new_context):
    start_refunds(on_github)
    configure(write=True, test=COMMAND)
    set_env(GOFER_ALLOW="edit_file")
    await mirror_of((await new_context()).engine, on_github.url)
    model.handler = lambda request: COMMIT

    async with run_with(await new_context(), "one", approver=Person()) as agent:
        await agent.ok("edit_file", path="api/app.py", old="cents // 2", new="(cents + 1) // 2")
        await agent.ok(OPEN[0], **OPEN[1])

    pull, _head = only_pull(on_github)
    assert ("Tests not run" in pull["body"], on_github.statuses) == (True, {})
