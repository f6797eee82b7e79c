"""Holds the loopback GitLab to GitLab's OpenAPI description and to recordings of gitlab.com.

Usage: python -m tests.support.check_gitlab_api RECORDINGS [openapi_v2.yaml]

RECORDINGS is tests/integration/gitlab/test_data in the source of the library ogr. The loopback's
replies are subsets: each of their fields must be described, and recorded with the same type.
"""

import sys
import tempfile
from pathlib import Path

from tests.support.gitlab.api import ENDPOINTS, route
from tests.support.gitlab.client import client_of
from tests.support.gitlab.description import GitLabDescription
from tests.support.gitlab.recordings import Recordings
from tests.support.gitlab.server import API, GitLab
from tests.support.projects import FILES, edited, propose


class ObservedGitLab(GitLab):
    """It keeps each request to the API with the body of its reply."""

    def __init__(self, folder):
        super().__init__(folder)
        self.exchanges = []

    def answer(self, request, headers, body):
        reply = super().answer(request, headers, body)
        if request.path.startswith(API):
            self.exchanges.append((request, reply[2]))
        return reply


def endpoint_of(request):
    return route(request.method, request.path.removeprefix(API))[0]


def busy_project(gitlab):
    """Return a project with something of every kind. !1 is open, and has the first pipeline."""
    project = gitlab.host("acme/backend/api", FILES)
    number = propose(project, "topic", edited(line_9="broken()"))
    project.merge(propose(project, "squashed"))
    project.merge(propose(project, "merged"), squash=False)
    propose(project, "outside", fork=True, draft=True)
    project.protect(approvals=2, checks=["unit"])
    project.require_approval("Release", 1, ["reviewer"], branches=("main",))
    project.ask_team(number, "backend", ["reviewer", "stranger"])
    project.ask(number, "stranger")
    project.review(number, "reviewer", "APPROVED")
    project.say(number, "gofer", "At first.")
    project.say_on_line(number, "reviewer", "app.py", 9, "Why this?")
    issue = project.issue("Refunds are short", "By a cent.")
    project.say(issue, "gofer", "At first.")
    pipeline = project.pipeline("topic", {"unit": "failed", "lint": "success"}, "1099 != 1100")
    pipeline.trigger("more", {"docs": "running"}, depend=True)
    pipeline.add_job("deploy", "manual", stage="deploy")
    project.status("topic", "scan", "failure", "It broke", project.url)
    project.pipeline("main", yaml_errors="jobs config should contain at least one visible job")
    return project


def read_everything(project, api):
    pipeline = project.pipelines[0]
    job = pipeline.job("unit")
    commit = f"repository/commits/{pipeline.sha}"
    for path in (
        f"{project.gitlab.url}{API}/user",
        f"{project.gitlab.url}{API}/users?username=reviewer",
        f"{project.gitlab.url}{API}/projects/{project.id}",
        f"{project.gitlab.url}{API}/projects/1",
        "members/all/101",
        "merge_requests?state=all&per_page=100",
        *(f"merge_requests/{number}" for number in (1, 2, 3, 4, 99)),
        *(f"merge_requests/1/{part}" for part in ("reviewers", "approvals", "approval_state")),
        "merge_requests/1/discussions",
        "approval_rules",
        "issues?confidential=false",
        "issues/1",
        "issues/1/discussions",
        "events?action=commented&after=2020-01-01",
        "repository/branches/main",
        "repository/branches/none",
        "repository/commits?ref_name=main&first_parent=true",
        "repository/compare?from=main&to=topic&straight=true",
        commit,
        f"{commit}/merge_requests",
        f"{commit}/statuses?pipeline_id={pipeline.id}",
        f"pipelines?sha={pipeline.sha}",
        *(f"pipelines/{one.id}" for one in project.pipelines),
        f"pipelines/{pipeline.id}/jobs",
        f"pipelines/{pipeline.id}/bridges",
        f"jobs/{job.id}",
        f"jobs/{job.id}/trace",
    ):
        api.get(path)


def write_everything(project, api):
    pipeline = project.pipelines[0]
    note = {"body": "Because."}
    for path in ("merge_requests/1", "issues/1"):
        note_id = api.post(f"{path}/notes", json=note).json()["id"]
        api.put(f"{path}/notes/{note_id}", json=note)
        discussion_id = api.get(f"{path}/discussions").json()[-1]["id"]
        api.post(f"{path}/discussions/{discussion_id}/notes", json=note)
    place = {"position_type": "text", "old_path": "app.py", "new_path": "app.py", "new_line": 9}
    position = project.numbered(1).versions[-1] | place
    api.post("merge_requests/1/discussions", json=note | {"position": position})
    text = {"title": "A title", "description": "A body."}
    api.post("issues", json=text)
    api.put("merge_requests/1", json=text | {"reviewer_ids": [103]})
    project.repo.git("branch", "another", "topic")
    for branch in ("another", "topic"):
        api.post("merge_requests", json=text | {"source_branch": branch, "target_branch": "main"})
    status = {"name": "proof", "state": "success", "description": "It is."}
    status |= {"target_url": project.url, "ref": "topic", "pipeline_id": pipeline.id}
    api.post(f"statuses/{pipeline.sha}", json=status)
    api.post(f"pipelines/{pipeline.id}/retry")


def check(gitlab, sources):
    """Return the faults that the recordings and the description find in the loopback."""
    project = busy_project(gitlab)
    with client_of(project) as api:
        read_everything(project, api)
        write_everything(project, api)
        gitlab.tier = "community"
        api.get("merge_requests/1/approvals")

    faults = set()
    for request, body in gitlab.exchanges:
        endpoint = endpoint_of(request)
        for source in sources:
            faults |= {f"{endpoint}: {fault}" for fault in source.faults(endpoint, request, body)}
    answered = {endpoint_of(request) for request, _ in gitlab.exchanges if request.status < 300}
    faults |= {f"{endpoint} never succeeded" for endpoint in ENDPOINTS.keys() - answered}
    print(f"{len(gitlab.exchanges)} requests to {len(answered)} endpoints.")
    for source in sources:
        covered = sum(map(source.has, ENDPOINTS))
        print(f"{covered} of them are in {source.name}.")
        if not covered:
            faults.add(f"No endpoint is in {source.name}. Check the path.")
    return sorted(faults)


def main():
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sources = [Recordings(sys.argv[1])]
    if len(sys.argv) == 3:
        sources.append(GitLabDescription(sys.argv[2]))
    else:
        print("No description was given, so only the recordings are used.")
    with tempfile.TemporaryDirectory() as folder, ObservedGitLab(Path(folder, "gitlab")) as gitlab:
        faults = check(gitlab, sources)
    if faults:
        sys.exit("\n".join(faults))
    print("No faults.")


if __name__ == "__main__":
    main()
