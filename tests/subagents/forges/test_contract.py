"""What every `Forge` must do. Each test runs on the loopback GitHub and GitLab, and on Gitea."""

import pytest

from subagents.forges.breakage import breakage_of
from subagents.forges.facts import ForgeError, LineComment, PullSize
from subagents.forges.pages import pull_page, run_page
from subagents.git.remote import parse_remote
from tests.support.mirrors import by
from tests.support.projects import edited, is_on_gitlab, propose


@pytest.fixture
async def remote(project, new_context):
    return await (await new_context()).engine.forges.at(parse_remote(project.url))


async def test_open_pull_requests_are_listed_with_drafts_and_forks(project, remote):
    plain, draft = propose(project, "plain"), propose(project, "draft", draft=True)
    fork = propose(project, "outside", fork=True)
    project.close(propose(project, "closed"))

    pulls = await remote.pulls()

    assert [(one.number, one.draft, one.is_from_fork) for one in pulls] == [
        (fork, False, True),
        (draft, True, False),
        (plain, False, False),
    ]
    whole = await remote.pull(plain)
    assert (whole.title, whole.author, whole.base) == ("Work on plain", "author", "main")
    assert whole.head_sha == project.repo.git("rev-parse", "plain")
    assert whole.size == (None if is_on_gitlab(project) else PullSize(1, 2, 0))
    assert whole.url.startswith(project.url) and pull_page(whole.url).number == plain
    assert await remote.account() == "gofer"


async def test_a_reviewers_last_opinion_holds(project, remote):
    number, stances = propose(project, "topic"), []
    for step in (
        lambda: project.ask(number, "reviewer"),
        lambda: project.review(number, "reviewer", "CHANGES_REQUESTED"),
        lambda: project.review(number, "stranger", "COMMENTED"),
        lambda: project.ask(number, "reviewer"),
        lambda: project.review(number, "reviewer", "APPROVED"),
    ):
        step()
        review_verdicts = await remote.review_verdicts(*await remote.pulls())
        stances.append({one.reviewer: one.stance for one in review_verdicts})

    assert stances == [
        {"reviewer": it} for it in ("asked", "objects", "objects", "asked", "approves")
    ]


async def test_only_the_newest_run_of_a_check_counts(project, remote):
    sha = project.repo.git("rev-parse", "main")
    assert await remote.checks(sha) is None
    project.status("main", "unit", "failure", "2 tests failed")
    for number in range(10):
        project.status("main", f"lint {number}", "success")

    red = await remote.checks(sha)
    project.status("main", "unit", "pending")
    again = await remote.checks(sha)
    project.status("main", "unit", "success")

    assert (red.state, red.failing, red.reports) == ("failing", ("unit",), "unit: 2 tests failed")
    assert (again.state, (await remote.checks(sha)).state) == ("running", "passing")


async def test_a_breakage_lies_between_the_last_green_commit_and_the_first_red(project, remote):
    commits = [project.repo.commit(f"Step {n}", env=by("Reviewer")) for n in range(7)]
    project.push("main")
    for number, state in {0: "failure", 1: "success", 4: "failure", 6: "failure"}.items():
        project.status(commits[number], "unit", state)

    breakage = await breakage_of(remote, await remote.history("main"))

    assert [one.subject for one in breakage.suspects] == ["Step 4", "Step 3", "Step 2"]
    assert (breakage.last_green, breakage.first_red.email) == (commits[1], "reviewer@example.com")
    assert breakage.first_red.account == (None if is_on_gitlab(project) else "reviewer")


async def test_a_failed_job_is_found_by_its_commit_or_its_page_with_its_log(project, remote):
    page = project.fail_a_job("main", ["collecting", "AssertionError: 1099 != 1100"])

    [job] = await remote.jobs_of_commit(project.repo.git("rev-parse", "main"))

    assert (job.name, job.has_failed) == ("unit", True)
    assert await remote.jobs_of_run(run_page(page)) == [job]
    assert b"1099 != 1100" in await remote.job_log(job)


async def test_what_is_posted_can_be_read_back_with_what_others_said(project, remote):
    number = propose(project, "topic", edited(line_9="broken()"))
    project.say(number, "reviewer", "Why this?")
    project.ask(number, "stranger")
    for at in range(5):
        project.close(project.issue(f"Old {at}"))

    sha, finding = project.repo.git("rev-parse", "topic"), LineComment("app.py", 9, "It breaks.")
    await remote.post_review(number, sha, "One finding.", [finding])
    await remote.post_comment(await remote.issue(number, is_pull=True), "Because.")
    await remote.post_issue("New", "It is wrong.")

    assert project.reviews_by_gofer(number) == [
        ("COMMENTED", "One finding.", {("app.py", 9): "It breaks."})
    ]
    said = await remote.comments(await remote.issue(number, is_pull=True))
    assert {(one.author, one.body) for one in said} == {
        ("reviewer", "Why this?"),
        *(("gofer", body) for body in ("One finding.", "It breaks.", "Because.")),
    }
    issues = await remote.issues()
    assert [one.is_open for one in issues] == [True] + [False] * 5
    assert (issues[0].title, issues[0].body) == ("New", "It is wrong.")
    with pytest.raises(ForgeError, match="did not find what"):
        await remote.issue(999, is_pull=True)


async def test_a_comment_on_a_line_has_its_place_and_takes_replies(project, remote):
    number = propose(project, "topic", edited(line_9="broken()"))
    project.say_on_line(number, "reviewer", "app.py", 9, "Why this?")
    project.say_on_line(number, "reviewer", "app.py", 9, "Why not that?", is_old=True)

    async def threads():
        comments = await remote.comments(await remote.issue(number, is_pull=True))
        return {comment.body: comment.thread for comment in comments if comment.thread}

    new, old = (await threads()).values()
    await remote.post_reply(number, new, "It is new.")
    await remote.post_reply(number, old, "It was old.")

    assert (new.path, new.line, new.is_on_old_side) == ("app.py", 9, False)
    assert (old.path, old.line, old.is_on_old_side) == ("app.py", 9, True)
    assert new.hunk.rstrip().endswith("\n+broken()")
    assert old.hunk.rstrip().endswith("\n-step_9()")
    after = await threads()
    assert (after["It is new."].id, after["It was old."].id) == (new.id, old.id)
    assert new.id != old.id


async def test_a_draft_stays_one_under_a_new_title_until_it_is_marked_ready(project, remote):
    number = propose(project, "topic", draft=True)

    await remote.retitle_pull(number, "Round up")
    retitled = await remote.pull(number)
    await remote.mark_ready(number)
    await remote.mark_ready(number)
    ready = await remote.pull(number)

    assert (retitled.draft, retitled.title.removeprefix("WIP: ")) == (True, "Round up")
    assert (ready.draft, ready.title) == (False, "Round up")


async def test_a_review_is_asked_only_of_someone_who_exists(project, remote):
    number = propose(project, "topic")

    await remote.request_review(number, "reviewer")
    with pytest.raises(ForgeError, match=r"did not ask nobody|only be requested from collab"):
        await remote.request_review(number, "nobody")

    [verdict] = await remote.review_verdicts(await remote.pull(number))
    assert (verdict.reviewer, verdict.stance) == ("reviewer", "asked")


async def test_a_wrong_token_is_named(project, new_context, set_env):
    set_env(GITHUB_TOKEN="a" * 40, GITEA_TOKEN="b" * 40, GITLAB_TOKEN="c" * 20)
    remote = await (await new_context()).engine.forges.at(parse_remote(project.url))

    with pytest.raises(ForgeError, match=f"refused {remote.name.upper()}_TOKEN"):
        await remote.pulls()


async def test_write_access_is_told_without_writing(project, remote, new_context, set_env):
    async def refusal():
        forge = await (await new_context()).engine.forges.at(parse_remote(project.url))
        with pytest.raises(ForgeError) as raised:
            await forge.require_write_access()
        return str(raised.value)

    await remote.require_write_access()

    set_env(**project.reading_token())
    assert "_TOKEN may not push to" in await refusal()
    set_env(**project.reading_account())
    assert "may only read" in await refusal()
    assert project.branches() == ["main"]
    project.archive()
    assert "is archived" in await refusal()
