"""What is particular to GitLab, on the loopback one."""

from datetime import UTC, datetime, timedelta

import pytest

from subagents.forges.facts import CommitStatus, ForgeError, LineComment
from subagents.forges.hosts import forge_host_of, with_known_forge
from subagents.forges.pages import pull_page, run_page
from subagents.git.landings import pull_number
from subagents.git.remote import parse_remote
from subagents.mirrors.address import parse_address
from subagents.settings import load_settings
from tests.support.forge import refusal
from tests.support.mirrors import branch, mirror_of
from tests.support.projects import edited, propose, push_to
from tests.support.tools import Person, run_with

PROOF = CommitStatus("gofer/proof", "success", "It is proven.", "https://example.com")


@pytest.fixture
async def remote(on_gitlab, new_context):
    return await (await new_context()).engine.forges.at(parse_remote(on_gitlab.url))


@pytest.fixture
def topic(on_gitlab):
    """The last commit of !1."""
    propose(on_gitlab, "topic", edited(line_9="broken()"))
    return on_gitlab.repo.git("rev-parse", "topic")


async def verdict(remote, sha, branch=None):
    checks = await remote.checks(sha, branch)
    return checks and (checks.state, *checks.failing)


@pytest.mark.parametrize(
    ("forges", "address", "api", "path", "token"),
    [
        ("", "https://gitlab.com/a/b/c.git", "https://gitlab.com/api/v4", "a/b/c", "own"),
        ("", "git@gitlab.com:a/b/c.git", "https://gitlab.com/api/v4", "a/b/c", "own"),
        ("x.corp=gitlab", "https://gitlab.com/a/b", "https://gitlab.com/api/v4", "a/b", None),
        ("x.corp/a=gitlab", "https://x.corp/a/a/b/c", "https://x.corp/a/api/v4", "a/b/c", "own"),
        ("x.corp/a=GitLab", "git@x.corp:a/b/c.git", "https://x.corp/a/api/v4", "a/b/c", "own"),
    ],
)
def test_a_project_keeps_its_groups_and_the_token_its_host(
    forges, address, api, path, token, set_env
):
    set_env(GOFER_FORGES=forges, GITLAB_TOKEN="own")
    settings = load_settings()
    known = with_known_forge(parse_remote(address), settings)

    for each in (known, with_known_forge(known, settings)):
        site = forge_host_of(each, settings)
        assert (site.api, site.token, each.path) == (api, token, path)


@pytest.mark.parametrize(
    ("forges", "token"), [("x.corp=gitlab", None), ("http://x.corp=gitlab", "own")]
)
def test_the_token_goes_over_http_only_if_the_entry_says_http(forges, token, set_env):
    set_env(GOFER_FORGES=forges, GITLAB_TOKEN="own")

    site = forge_host_of(parse_remote("http://x.corp/a/b"), load_settings())

    assert (site and site.token) == token


def test_its_pages_and_numbers_are_understood(set_env):
    set_env(GITLAB_TOKEN="own")
    page = "https://gitlab.com/a/b/c/-"

    assert parse_address(f"{page}/tree/main", load_settings()).url == "https://gitlab.com/a/b/c"
    assert [pull_page(it).number for it in ("!3", "MR !3", f"{page}/merge_requests/3/diffs")] == [
        3
    ] * 3
    assert (run_page(f"{page}/pipelines/7").run, run_page(f"{page}/jobs/8").job) == (7, 8)


async def test_a_merge_names_its_merge_request(make_repo, new_context):
    repo = make_repo("api")
    branch(repo, "topic", {"a": "1"})
    repo.git("merge", "--no-ff", "topic", "-m", "Merge branch 'topic'\n\nSee merge request a/b!12")
    [checkout] = (await new_context()).scope.repositories

    assert await pull_number(checkout, repo.git("rev-parse", "topic"), "Add a", "main") == 12


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ([("failed", True)], ("passing",)),
        ([("manual", True)], ("passing",)),
        ([("manual", False), ("success", False)], ("waiting",)),
        ([("failed", False), ("success", False)], ("failing", "job 0")),
        ([("canceled", False)], ("cancelled",)),
        ([("waiting_for_resource", False)], ("running",)),
    ],
)
async def test_only_jobs_that_must_pass_decide(jobs, expected, on_gitlab, remote, topic):
    pipeline = on_gitlab.pipeline("topic", {"unit": "success"})
    for at, (status, may_fail) in enumerate(jobs):
        pipeline.add_job(f"job {at}", status, stage=f"stage {at}", allow_failure=may_fail)

    assert await verdict(remote, topic) == expected


@pytest.mark.parametrize(
    ("status", "options", "expected"),
    [
        ("failed", {}, ("failing", "tests / unit")),
        ("running", {}, ("running",)),
        ("failed", {"allow_failure": True, "depend": True}, ("passing",)),
    ],
)
async def test_a_child_pipeline_counts(status, options, expected, on_gitlab, remote, topic):
    on_gitlab.pipeline("topic", {"lint": "success"}).trigger("tests", {"unit": status}, **options)

    assert await verdict(remote, topic) == expected


async def test_a_childs_failed_job_has_its_log_and_is_run_again(on_gitlab, remote, topic):
    child = on_gitlab.pipeline("topic").trigger("tests", {})
    child.add_job("unit", "failed", log="collecting\n1099 != 1100", has_timestamps=True)

    [job] = await remote.jobs_of_commit(topic)
    log = (await remote.job_log(job)).decode()
    await remote.rerun_failed_jobs(job.run)

    assert "\ncollecting\n1099 != 1100\n" in log and "ERROR: Job failed" in log
    assert "section_" not in log
    assert await verdict(remote, topic) == ("running",)


async def test_a_pipeline_that_cannot_start_is_red_and_a_nightly_one_does_not_count(
    on_gitlab, remote
):
    sha = on_gitlab.repo.git("rev-parse", "main")
    on_gitlab.pipeline("main", {"audit": "failed"}, source="schedule")
    assert await verdict(remote, sha, "main") is None

    on_gitlab.pipeline("main", yaml_errors="unknown key")
    assert await verdict(remote, sha, "main") == ("failing", "pipeline")


@pytest.mark.parametrize("is_fork", [False, True])
async def test_a_pipeline_elsewhere_counts_only_for_its_own_push(is_fork, on_gitlab, remote):
    propose(on_gitlab, "topic", fork=is_fork)
    sha = (await remote.pull(1)).head_sha
    on_gitlab.merge_request_pipeline(
        1, {"unit": "failed"}, merged_results=not is_fork, in_fork=is_fork
    )

    assert (await verdict(remote, sha))[0] == "failing"
    if not is_fork:
        assert await verdict(remote, push_to(on_gitlab, "topic", {"more": "1"})) is None


async def test_a_status_hides_no_failing_pipeline(on_gitlab, remote, topic):
    on_gitlab.protect(checks=["unit"])
    on_gitlab.merge_request_pipeline(1, {"unit": "failed"}, merged_results=True)

    await remote.set_status(topic, PROOF)

    checks = await remote.checks(topic)
    assert (checks.failing, checks.passing) == (("unit",), ("gofer/proof",))
    assert not on_gitlab.can_merge(1)


@pytest.mark.parametrize(
    "text", ["/merge", "Fine.\n/APPROVE", "/clo\rse", "```\nopen\n````\n/close\n", "/label ~a\r\nx"]
)
async def test_posted_text_is_never_a_quick_action(text, on_gitlab, remote, topic):
    opening = await remote.issue(1, is_pull=True)
    branch(on_gitlab.repo, "other", {"a": "1"})

    await remote.post_review(1, topic, text, [LineComment("app.py", 9, text)])
    on_line, summary = await remote.comments(opening)
    await remote.post_reply(1, on_line.thread, text)
    await remote.edit_comment(opening, summary.id, text)
    await remote.post_comment(opening, text)
    await remote.describe_pull(1, text)
    await remote.post_issue("New", text)
    await remote.post_pull("other", "main", "Other", text)

    assert on_gitlab.quick_actions == []
    assert summary.body.strip() == text.replace("\r", "").strip()


async def test_a_suggestion_never_commits_the_guard(on_gitlab, remote, topic):
    blocks = {8: "```suggestion\n// Why.\n```", 9: "```suggestion\n/build\n```"}

    await remote.post_review(
        1, topic, "Two.", [LineComment("app.py", *it) for it in blocks.items()]
    )

    [(_, _, posted)] = on_gitlab.reviews_by_gofer(1)
    assert list(posted.values()) == [blocks[8], "```\n\u200b/build\n```"]


def test_a_review_that_is_cut_off_is_an_error_and_can_be_finished(
    on_gitlab, gitlab, topic, writing, light_model, gofer
):
    gofer("repo", "add", on_gitlab.url)
    findings = [
        {"path": "app.py", "line": line, "severity": "high", "message": f"Fault {line}."}
        for line in (8, 9)
    ]
    light_model.handler = lambda request: {"findings": findings}
    gitlab.interfere = lambda request: b"Fault 9" in request.body and refusal(400, "No")

    cut_off = gofer("review", "api", "--changes", "!1", "--post")
    gitlab.interfere = lambda request: None
    finished = gofer("review", "api", "--changes", "!1", "--post")

    assert (cut_off.code, finished.code) == (1, 0)
    assert "Posted 1 finding on api!1; 1 had been posted before" in finished.err


async def test_an_issue_and_a_merge_request_of_one_number_stay_apart(
    on_gitlab, topic, writing, new_context
):
    issue = on_gitlab.issue("Slow login")
    await mirror_of((await new_context()).engine, on_gitlab.url)

    async with run_with(await new_context(), approver=Person()) as agent:
        found = await agent.ok("find_issues")
        unclear = await agent.call("comment", number=1, body="Which?")
        await agent.ok("comment", number=1, is_pull=False, body="On the issue.")

    assert "issue #1" in found and "pull request !1" in found
    assert "true for !1, and false for #1" in unclear.text
    assert (len(on_gitlab.comments_by_gofer(issue)), on_gitlab.comments_by_gofer(1)) == (1, [])


async def test_what_is_confidential_or_internal_stays_on_gitlab(on_gitlab, remote, topic):
    secret = on_gitlab.issue("A hole", confidential=True)
    on_gitlab.say(secret, "reviewer", "It is in the login.")
    on_gitlab.say(1, "reviewer", "Between us.", internal=True)
    on_gitlab.say(1, "reviewer", "For all.")

    recent = await remote.recent_comments(datetime.now(UTC) - timedelta(hours=1))
    on_pull = await remote.comments(await remote.issue(1, is_pull=True))

    assert [note.body for _, note in recent] == [note.body for note in on_pull] == ["For all."]
    assert await remote.issues() == []
    with pytest.raises(ForgeError, match="is confidential"):
        await remote.issue(secret, is_pull=False)


def test_an_approval_rule_waits_for_its_own_approvers(on_gitlab, topic, gofer):
    on_gitlab.require_approval("Security", 1, ["gofer"], number=1, is_code_owner=True)
    on_gitlab.review(1, "reviewer", "APPROVED")
    gofer("repo", "add", on_gitlab.url)

    [waiting] = gofer("prs", "--json").json["pulls"]
    on_gitlab.review(1, "gofer", "APPROVED")
    [approved] = gofer("prs", "--json").json["pulls"]

    assert (waiting["stage"], waiting["section"]) == ("review", "yours")
    assert (waiting["reviewers"], approved["stage"]) == (["rule/Security"], "merge")


@pytest.mark.parametrize("tier", ["free", "community"])
async def test_a_tier_without_rules_has_approvals(tier, gitlab, on_gitlab, remote, topic):
    gitlab.tier = tier
    on_gitlab.review(1, "reviewer", "CHANGES_REQUESTED")
    await remote.request_review(1, "reviewer")
    [asked] = await remote.review_verdicts(await remote.pull(1))
    on_gitlab.review(1, "reviewer", "APPROVED")
    [approval] = await remote.review_verdicts(await remote.pull(1))

    assert (asked.stance, approval.stance) == ("asked", "approves")
    assert (await remote.protection("main")).approvals == 0


async def test_a_status_never_passes_for_the_pipeline_that_a_merge_needs(on_gitlab, remote, topic):
    on_gitlab.protect(checks=["unit"])

    assert "has not run" in await remote.set_status(topic, PROOF)
    assert not on_gitlab.can_merge(1)


async def test_a_merge_requests_pipeline_replaces_only_jobs_that_it_has(on_gitlab, remote, topic):
    on_gitlab.pipeline("topic", {"unit": "failed", "lint": "failed"})
    on_gitlab.merge_request_pipeline(1, {"unit": "success"})

    assert await verdict(remote, topic) == ("failing", "lint")
    assert await verdict(remote, topic, "topic") == ("failing", "unit", "lint")


async def test_a_nightly_run_hides_no_red_push_and_no_other_service(on_gitlab, remote, topic):
    on_gitlab.pipeline("topic", {"unit": "failed"})
    on_gitlab.pipeline("topic", {"unit": "success"}, source="schedule")
    on_gitlab.status("topic", "jenkins", "failure")

    for branch_name in (None, "topic"):
        assert await verdict(remote, topic, branch_name) == ("failing", "unit", "jenkins")


@pytest.mark.parametrize("is_overridden", [False, True])
async def test_init_gives_a_token_only_to_its_own_server(
    is_overridden, forge, gitlab, command, monkeypatch
):
    monkeypatch.delenv("GITLAB_TOKEN")
    monkeypatch.setenv("GOFER_FORGES", "git.corp=gitea" if is_overridden else "")

    ran = await command("init", stdin=f"\n\n\n{gitlab.token}\n{gitlab.url}\n")

    assert "Signed in as gofer" in ran.err
    assert load_settings().gitlab_token == (None if is_overridden else gitlab.token)
    assert forge.seen == []
