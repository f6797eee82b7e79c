import time

import pytest

from subagents.forges.facts import ForgeError
from subagents.forges.job_logs import failing_part
from subagents.git.remote import parse_remote
from tests.support.forge import Forge, refusal


@pytest.fixture
def api(forge):
    return forge.host("acme/api")


@pytest.fixture
async def github(forge, new_context):
    return await (await new_context()).engine.forges.at(parse_remote(f"{forge.url}/acme/api"))


async def test_every_page_is_read_and_asked_again_conditionally(forge, api, github):
    forge.page_size = 2
    for number in range(1, 6):
        api.repo.git("branch", f"b{number}")
        api.pull(number, f"b{number}")

    first, second = await github.pulls(), await github.pulls()

    assert sorted(pull.head for pull in first) == ["b1", "b2", "b3", "b4", "b5"]
    assert first == second
    assert [request.status for request in forge.seen] == [200] * 3 + [304] * 3


@pytest.mark.parametrize(
    ("jobs", "status", "state"),
    [
        ({}, None, None),
        ({"a": "skipped"}, None, None),
        ({"a": "success", "b": "skipped"}, None, "passing"),
        ({"a": "success", "b": None}, None, "running"),
        ({"a": "success", "b": "cancelled"}, None, "cancelled"),
        ({"a": "timed_out", "b": None}, None, "failing"),
        ({"a": "success"}, "error", "failing"),
        ({}, "pending", "running"),
    ],
)
async def test_the_worst_check_decides(api, github, jobs, status, state):
    if jobs:
        api.run("main", jobs)
    if status:
        api.status("main", "deploy", status)

    checks = await github.checks(api.repo.git("rev-parse", "main"))

    assert (checks and checks.state) == state


async def test_a_token_refused_check_runs_reads_each_workflows_last_run(forge, api, github):
    forge.interfere = lambda request: (
        "check-runs" in request.path and refusal(403, "Not accessible")
    )
    api.run("main", {"unit": "failure"}), api.run("main", {"unit": "success"})

    assert (await github.checks(api.repo.git("rev-parse", "main"))).state == "passing"


async def test_refused_check_runs_are_asked_for_again_after_an_hour_or_a_refresh(
    forge, api, engine, monkeypatch
):
    async def times_asked(project):
        forge.seen.clear()
        github = await engine.forges.at(parse_remote(project.url))
        await github.checks(project.repo.git("rev-parse", "main"))
        return sum("check-runs" in request.path for request in forge.seen)

    forge.interfere = lambda request: "check-runs" in request.path and refusal(403, "No")
    started = time.time()
    assert [await times_asked(api), await times_asked(api)] == [1, 0]
    assert await times_asked(forge.host("acme/web")) == 1

    engine.forges.forget_answers()
    monkeypatch.setattr(time, "time", lambda: started + 3000)
    assert await times_asked(api) == 0
    monkeypatch.setattr(time, "time", lambda: started + 4000)
    assert [await times_asked(api), await times_asked(api)] == [1, 0]
    engine.forges.refresh()
    assert await times_asked(api) == 1


@pytest.mark.parametrize("cause", ["SAML", "rate limit"])
async def test_other_refusals_of_check_runs_are_not_remembered(
    forge, api, github, monkeypatch, cause
):
    sha = api.repo.git("rev-parse", "main")
    api.run("main", {"unit": "failure"})
    forge.interfere = lambda request: "check-runs" in request.path and refusal(403, cause)
    with pytest.raises(ForgeError, match=cause):
        await github.checks(sha)

    forge.interfere = lambda request: None
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)

    assert (await github.checks(sha)).failing == ("unit",)


async def test_a_job_of_the_same_name_in_another_workflow_is_no_rerun(api, github):
    api.run("main", {"build": "failure"}), api.run("main", {"build": "success"}, workflow=2)
    sha = api.repo.git("rev-parse", "main")
    assert (await github.checks(sha)).failing == ("build",)

    api.run("main", {"build": "success"})

    assert (await github.checks(sha)).state == "passing"


@pytest.mark.parametrize("may_read_check_runs", [True, False])
@pytest.mark.parametrize(
    ("event", "ref", "on_main", "as_a_proposal"),
    [
        ("push", "main", "failing", "failing"),
        ("merge_group", "gh-readonly-queue/main/pr-1", "failing", "failing"),
        ("push", "v1.0", "passing", "failing"),
        ("pull_request", "main", "passing", "failing"),
        ("pull_request_target", "topic", "passing", "failing"),
        ("schedule", "main", "passing", "passing"),
        ("dynamic", "main", "passing", "passing"),
        ("issue_comment", "main", "passing", "passing"),
        ("workflow_dispatch", "main", "passing", "passing"),
        ("workflow_run", "main", "passing", "passing"),
    ],
)
async def test_only_runs_of_the_commits_own_arrival_count(
    forge, api, github, may_read_check_runs, event, ref, on_main, as_a_proposal
):
    if not may_read_check_runs:
        forge.interfere = lambda request: "check-runs" in request.path and refusal(403, "No")
    sha = api.repo.git("rev-parse", "main")
    api.run("main", {"unit": "success"})
    run = api.run("main", {"unit": "failure"}, event=event, ref=ref)
    api.status("main", "report", "failure", link=f"{api.url}/actions/runs/{run}")

    assert (await github.checks(sha, "main")).state == on_main
    assert (await github.checks(sha)).state == as_a_proposal


async def test_a_nightly_that_passes_does_not_hide_that_the_push_failed(api, github):
    api.run("main", {"unit": "failure"})
    api.run("main", {"unit": "success"}, event="schedule")

    assert (await github.checks(api.repo.git("rev-parse", "main"), "main")).state == "failing"


async def test_jobs_whose_events_the_token_may_not_read_are_not_judged(forge, api, github):
    forge.interfere = lambda request: "/actions/" in request.path and refusal(403, "No")
    sha = api.repo.git("rev-parse", "main")
    api.status("main", "jenkins", "success")
    assert (await github.checks(sha, "main")).state == "passing"

    api.run("main", {"unit": "failure"}, event="schedule")
    with pytest.raises(ForgeError, match=r"needs to read .* Actions"):
        await github.checks(sha, "main")


@pytest.mark.parametrize("kind", ["primary", "secondary", "unnamed"])
async def test_a_rate_limit_is_waited_out(forge, api, github, monkeypatch, kind):
    later = time.time() + 601
    primary = {
        "X-RateLimit-Limit": 5000,
        "X-RateLimit-Remaining": 0,
        "X-RateLimit-Reset": int(later),
    }
    headers = {"primary": primary, "secondary": {"Retry-After": 600}}.get(kind)
    forge.interfere = lambda request: refusal(403, "You have exceeded a rate limit", headers)

    for _ in range(3):
        with pytest.raises(ForgeError, match="rate limit is used up for the next"):
            await github.pulls()
    assert len(forge.seen) == 1
    forge.interfere = lambda request: None
    monkeypatch.setattr(time, "time", lambda: later)

    assert await github.pulls() == []


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (refusal(401, "Bad credentials"), "expired or was revoked"),
        (refusal(404, "Not Found"), "may not read it"),
        (refusal(503, "Unavailable"), "not answering"),
        ((200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"), "Check GITHUB_API_URL"),
        ((200, {"Content-Type": "application/json"}, b"[{}]"), "Check GITHUB_API_URL"),
        ((200, {"Content-Type": "application/json"}, b"[{"), "Check GITHUB_API_URL"),
    ],
)
async def test_a_bad_reply_is_put_in_words(forge, github, reply, why):
    forge.interfere = lambda request: reply

    with pytest.raises(ForgeError, match=why):
        await github.pulls()


async def test_a_next_page_on_another_host_is_not_followed(forge, github, tmp_path):
    with Forge(tmp_path / "other", forge.certificate) as other:
        fields = {"Content-Type": "application/json", "Link": f'<{other.url}/next>; rel="next"'}
        forge.interfere = lambda request: (200, fields, b"[]")

        with pytest.raises(ForgeError, match="another host"):
            await github.pulls()

    assert other.seen == []


def test_a_step_that_shares_its_second_with_the_next_is_cut_at_its_own_failure():
    lines = [
        *("##[group]Run make", "built", "##[group]Run pytest", "##[endgroup]", "1 failed"),
        *(
            "##[error]Process completed with exit code 1.",
            "##[group]Run upload",
            "##[error]No files",
        ),
    ]
    log = "".join(f"2030-01-01T10:00:05.5Z {line}\r\n" for line in lines).encode()

    part = failing_part(log, "2030-01-01T03:00:05-07:00", "2030-01-01T10:00:05Z")

    assert part == "Run pytest\n1 failed\nError: Process completed with exit code 1."


def test_a_log_with_no_times_or_marks_is_kept_whole():
    assert failing_part(b"one\ntwo", "2030-01-01T10:00:05Z", None) == "one\ntwo"
