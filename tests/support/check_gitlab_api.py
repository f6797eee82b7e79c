"""Holds Gofer and the loopback GitLab to GitLab's description and to recordings of gitlab.com.

Usage: python -m tests.support.check_gitlab_api RECORDINGS [openapi_v2.yaml]

RECORDINGS is tests/integration/gitlab/test_data in the source of the library ogr. The loopback's
replies are subsets: each of their fields must be described, and recorded with the same type.
Gofer then reads the recorded replies themselves.
"""

import asyncio
import os
import sys
import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from subagents.engine import Engine
from subagents.forges.facts import CommitStatus, ForgeError, LineComment
from subagents.forges.pages import run_page
from subagents.git.remote import parse_remote
from subagents.settings import load_settings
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
        if request.path.startswith(API) and reply[0] != 304:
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
    project.merge_request_pipeline(4, {"unit": "success"}, merged_results=True)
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


def questions_for(forge, project):
    """Return a function for each kind of request that Gofer makes."""
    pipeline = project.pipelines[0]
    sha = pipeline.sha

    async def read_verdicts():
        await forge.review_verdicts(await forge.pull(1))

    async def discuss(is_pull):
        issue = await forge.issue(1, is_pull=is_pull)
        comments = await forge.comments(issue)
        await forge.post_comment(issue, "Because.")
        own_notes = [note for note in project.notes() if note.author == "gofer"]
        note = next(one for one in own_notes if (one.parent in project.merge_requests) == is_pull)
        await forge.edit_comment(issue, note.id, "Now.")
        threads = [comment.thread for comment in comments if comment.thread]
        if threads:
            await forge.post_reply(1, threads[0], "Because.")

    async def read_logs():
        await forge.jobs_of_run(run_page(pipeline.url))
        [job] = await forge.jobs_of_run(run_page(pipeline.jobs[0].url))
        await forge.job_log(job)

    async def open_pull():
        branch = f"gofer/{os.urandom(3).hex()}"
        project.repo.git("branch", branch, "refs/merge-requests/4/head")
        await forge.post_pull(branch, "main", "A title", "A body.")

    return [
        forge.require_write_access,
        forge.pulls,
        forge.issues,
        read_verdicts,
        read_logs,
        open_pull,
        lambda: discuss(is_pull=True),
        lambda: discuss(is_pull=False),
        lambda: forge.may_write("reviewer"),
        lambda: forge.pull_of(sha),
        lambda: forge.protection("main"),
        lambda: forge.history("main"),
        lambda: forge.checks(sha),
        lambda: forge.checks(project.numbered(4).sha),
        lambda: forge.recent_comments(datetime(2020, 1, 1, tzinfo=UTC)),
        lambda: forge.post_review(1, sha, "One finding.", [LineComment("app.py", 10, "Why?")]),
        lambda: forge.set_status(sha, CommitStatus("a/b", "success", "It is.", project.url)),
        lambda: forge.rerun_failed_jobs(pipeline.id),
        lambda: forge.post_issue("A title", "A body."),
        lambda: forge.describe_pull(1, "A body."),
        lambda: forge.retitle_pull(1, "A title"),
        lambda: forge.request_review(1, "stranger"),
    ]


async def failure_of(question):
    """Return why Gofer could not do what it was asked, or "" if it could."""
    try:
        await question()
    except ForgeError as error:
        return str(error)
    return ""


async def ask_gofer(gitlab, questions):
    """Return Gofer's failures, and the questions that lead it to each endpoint."""
    faults = []
    questions_by_endpoint = defaultdict(list)
    for question in questions:
        start = len(gitlab.api_requests())
        failure = await failure_of(question)
        if failure:
            faults.append(f"Gofer failed on the loopback: {failure}")
        for endpoint in {endpoint_of(request) for request in gitlab.api_requests()[start:]}:
            questions_by_endpoint[endpoint].append(question)
    return faults, questions_by_endpoint


async def replay(gitlab, engine, recordings, questions_by_endpoint):
    """Give Gofer the recordings of one endpoint at a time, so that the others lead it there."""
    faults = []
    count = 0
    for endpoint, questions in questions_by_endpoint.items():
        for example in recordings.examples(endpoint):
            count += 1
            gitlab.interfere = partial(_reply_at, endpoint, example)
            for question in questions:
                engine.forges.refresh()
                failure = await failure_of(question)
                # Any other failure comes of a recording's other numbers and names.
                if "does not look like" in failure:
                    faults.append(f"{endpoint}: Gofer cannot read a recorded reply")
    print(f"Gofer was given {count} recorded replies.")
    return faults


def _reply_at(endpoint, reply, request):
    return reply if request.path.startswith(API) and endpoint_of(request) == endpoint else None


def faults_in_exchanges(gitlab, sources):
    """Return what the recordings and the description find wrong in the requests and replies."""
    faults = []
    for request, body in gitlab.exchanges:
        endpoint = endpoint_of(request)
        for source in sources:
            faults += [f"{endpoint}: {fault}" for fault in source.faults(endpoint, request, body)]
    answered = {endpoint_of(request) for request, _ in gitlab.exchanges if request.status < 300}
    faults += [f"{endpoint} never succeeded" for endpoint in ENDPOINTS.keys() - answered]
    print(f"{len(gitlab.exchanges)} requests to {len(answered)} endpoints.")
    for source in sources:
        covered = sum(map(source.has, ENDPOINTS))
        print(f"{covered} of them are in {source.name}.")
        if not covered:
            faults.append(f"No endpoint is in {source.name}. Check the path.")
    return faults


async def check(gitlab, recordings, description):
    project = busy_project(gitlab)
    with client_of(project) as api:
        read_everything(project, api)
        write_everything(project, api)
        gitlab.tier = "community"
        api.get("merge_requests/1/approvals")
        gitlab.tier = "premium"

    async with Engine(load_settings()) as engine:
        forge = await engine.forges.at(parse_remote(project.url))
        faults, questions_by_endpoint = await ask_gofer(gitlab, questions_for(forge, project))
        sources = [recordings, description] if description else [recordings]
        faults += faults_in_exchanges(gitlab, sources)
        return faults + await replay(gitlab, engine, recordings, questions_by_endpoint)


def main():
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    recordings = Recordings(sys.argv[1])
    description = GitLabDescription(sys.argv[2]) if len(sys.argv) == 3 else None
    if description is None:
        print("No description was given, so only the recordings are used.")
    with tempfile.TemporaryDirectory() as folder, ObservedGitLab(Path(folder, "gitlab")) as gitlab:
        workspace = Path(folder, "workspace")
        workspace.mkdir()
        os.chdir(workspace)
        own = {"GOFER_HOME": f"{folder}/home", "GOFER_WORKSPACE": workspace}
        settings = gitlab.settings() | own | {"GOFER_DATABASE_URL": ""}
        os.environ.update({name: str(value) for name, value in settings.items()})
        faults = asyncio.run(check(gitlab, recordings, description))
    if faults:
        sys.exit("\n".join(sorted(set(faults))))
    print("No faults.")


if __name__ == "__main__":
    main()
