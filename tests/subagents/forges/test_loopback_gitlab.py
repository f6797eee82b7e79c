"""The loopback GitLab is as strict as GitLab where a client could easily go wrong."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.gitlab.client import client_of
from tests.support.projects import edited, propose, push_to


@pytest.fixture
def api(on_gitlab):
    with client_of(on_gitlab) as client:
        yield client


def test_git_finds_a_forks_head_only_under_its_merge_request(on_gitlab):
    propose(on_gitlab, "outside", fork=True)
    signed_in = on_gitlab.url.replace("//", f"//oauth2:{on_gitlab.gitlab.token}@")

    refs = on_gitlab.repo.git("ls-remote", "--refs", signed_in).split()[1::2]

    assert refs == ["refs/heads/main", "refs/merge-requests/1/head"]


def test_a_note_on_a_line_needs_the_numbers_of_that_kind_of_line(on_gitlab, api):
    propose(on_gitlab, "topic", edited(line_9="one()\ntwo()"))
    version = api.get("merge_requests/1").json()["diff_refs"]

    def post(**place):
        paths = {"position_type": "text", "old_path": "app.py", "new_path": "app.py"}
        note = {"body": "Why?", "position": version | paths | place}
        return api.post("merge_requests/1/discussions", json=note).status_code

    assert [post(new_line=10), post(old_line=10, new_line=11), post(old_line=9)] == [201] * 3
    assert [post(new_line=11), post(old_line=11, new_line=11)] == [400] * 2
    assert [post(new_line=9, old_path="b.py"), post(new_line=9, head_sha="0" * 40)] == [400] * 2
    api.post("merge_requests/1/notes", json={"body": "Summary."})
    lines = {("app.py", line): "Why?" for line in (9, 10, 11)}
    assert on_gitlab.reviews_by_gofer(1) == [("COMMENTED", "Summary.", lines)]


def test_a_note_follows_its_line_until_a_push_changes_that_line(on_gitlab, api):
    number = propose(on_gitlab, "topic", edited(line_9="broken()"))
    on_gitlab.say_on_line(number, "reviewer", "app.py", 9, "Why this?")

    moved = push_to(on_gitlab, "topic", edited(line_1="one()\ntwo()", line_9="broken()"))
    push_to(on_gitlab, "topic", edited(line_9="mended()"))

    position = api.get("merge_requests/1/discussions").json()[0]["notes"][0]["position"]
    assert (position["new_line"], position["head_sha"]) == (10, moved)


@pytest.mark.parametrize(
    ("body", "is_run"),
    [
        ("Done.\n/close\nThanks.", True),
        ("Done.\r\n\r\n/CLOSE now", True),
        ("```\n/close\n```", False),
        ("> Done.\n/close", False),
        ("`a\n/close\nb`", False),
        ("Done.\n /close", False),
        ("/closed", False),
    ],
)
def test_quick_actions_run_only_in_plain_paragraphs(on_gitlab, api, body, is_run):
    issue = on_gitlab.issue("Wrong")
    propose(on_gitlab, "topic")

    api.post("issues/1/notes", json={"body": body})

    assert (api.get("issues/1").json()["state"] == "closed") == is_run
    assert (on_gitlab.comments_by_gofer(issue) == [body]) != is_run
    assert (len(on_gitlab.quick_actions), on_gitlab.comments_by_gofer(1)) == (is_run, [])


def test_a_note_of_commands_alone_is_run_and_not_stored(on_gitlab, api):
    propose(on_gitlab, "topic")

    reply = api.post("merge_requests/1/notes", json={"body": "/approve\n/merge"})

    assert (reply.status_code, "id" in reply.json()) == (202, False)
    assert api.get("merge_requests/1").json()["state"] == "merged"


def test_a_status_joins_the_newest_pipeline_and_cannot_be_pending_twice(on_gitlab, api):
    propose(on_gitlab, "topic")
    pipeline = on_gitlab.pipeline("topic", {"unit": "success"})

    def post(state, name="proof", sha=pipeline.sha):
        return api.post(f"statuses/{sha}", json={"name": name, "state": state}).status_code

    assert [post("pending"), post("pending"), post("failed")] == [201, 400, 201]
    assert (pipeline.status, post("success", "unit")) == ("failed", 400)
    assert (post("success"), pipeline.status) == (201, "success")
    assert post("success", sha="main") == 403


def test_later_stages_wait_for_a_manual_job_and_are_skipped_after_a_failure(on_gitlab, api):
    on_gitlab.developers_can_merge = True
    pipeline = on_gitlab.pipeline("main", {"unit": "failed"})
    pipeline.add_job("lint", "failed", allow_failure=True)
    pipeline.add_job("approve", "manual", stage="gate")
    deploy = pipeline.add_job("deploy", "success", stage="deploy")
    assert (pipeline.status, deploy.status) == ("failed", "skipped")

    assert api.post(f"pipelines/{pipeline.id}/retry").json()["status"] == "pending"
    pipeline.finish("success")

    assert (pipeline.status, deploy.status) == ("manual", "created")


@pytest.mark.parametrize(("depend", "status"), [(True, "failed"), (False, "success")])
def test_a_child_pipeline_is_found_only_through_its_bridge(on_gitlab, api, depend, status):
    parent = on_gitlab.pipeline("main")
    child = parent.trigger("more", {"unit": "failed"}, depend=depend)

    [listed] = api.get("pipelines", params={"sha": parent.sha}).json()
    [bridge] = api.get(f"pipelines/{parent.id}/bridges").json()

    assert (listed["status"], bridge["downstream_pipeline"]["id"]) == (status, child.id)
    assert api.get(f"pipelines/{parent.id}/jobs").json() == []


def test_merged_results_are_not_found_by_the_head_and_outlast_a_push(on_gitlab, api):
    number = propose(on_gitlab, "topic")
    pipeline = on_gitlab.merge_request_pipeline(number, {"unit": "success"}, merged_results=True)
    on_gitlab.protect(checks=["unit"])
    assert api.get("pipelines", params={"sha": pipeline.source_sha}).json() == []
    assert on_gitlab.can_merge(number)

    push_to(on_gitlab, "topic", {"more.py": "done\n"})

    after = api.get("merge_requests/1").json()
    assert after["head_pipeline"]["id"] == pipeline.id
    assert after["detailed_merge_status"] == "ci_must_pass"


def test_only_an_eligible_approver_meets_a_rule(on_gitlab):
    number = propose(on_gitlab, "topic")
    on_gitlab.require_approval("*.py", 1, ["reviewer"], number=number, is_code_owner=True)

    on_gitlab.review(number, "stranger", "APPROVED")
    assert not on_gitlab.can_merge(number)
    on_gitlab.review(number, "reviewer", "APPROVED")
    assert on_gitlab.can_merge(number)


def test_events_after_a_day_leave_that_day_out_and_come_in_pages(gitlab, on_gitlab, api):
    gitlab.page_size = 1
    today = datetime.now(UTC).date()
    issue = on_gitlab.issue("Secret", confidential=True)
    on_gitlab.say(issue, "reviewer", "First.")
    on_gitlab.say(issue, "reviewer", "Second.")

    first = api.get("events", params={"after": str(today - timedelta(days=1))})
    second = api.get(first.links["next"]["url"])
    again = api.get(first.url, headers={"If-None-Match": first.headers["ETag"]})

    assert [page.json()[0]["note"]["body"] for page in (first, second)] == ["Second.", "First."]
    assert ("next" in second.links, again.status_code) == (False, 304)
    assert api.get("events", params={"after": str(today + timedelta(days=1))}).json() == []
