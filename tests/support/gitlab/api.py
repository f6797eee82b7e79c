"""The endpoints under /api/v4. Like GitLab's, they ignore a parameter that they do not know."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from tests.support.gitlab.approvals import approval_state_json, approvals_json
from tests.support.gitlab.errors import Refused, forbidden, no_such_endpoint, not_found, require
from tests.support.gitlab.notes import discussion_json
from tests.support.gitlab.people import DEVELOPER, REPORTER, USER_IDS, USERNAMES, user_json
from tests.support.gitlab.positions import checked_position
from tests.support.gitlab.repository import (
    commit_json,
    commits_json,
    diffs_json,
    find_commit,
    require_commit,
)
from tests.support.gitlab.statuses import pipelines_of_commit, post_status

PROJECT = "/projects/{id}"
MERGE_REQUEST = PROJECT + "/merge_requests/{merge_request_iid}"
ISSUE = PROJECT + "/issues/{issue_iid}"
COMMIT = PROJECT + "/repository/commits/{sha}"
PIPELINE = PROJECT + "/pipelines/{pipeline_id}"

# The function that answers each method and path, such as "GET /user".
ENDPOINTS = {}


@dataclass
class CommandsOnly:
    """This is the reply, with the status 202, to a note that held nothing but quick actions."""

    def json(self):
        return {"commands_changes": {}, "summary": ["Commands applied."]}


def endpoint(method, *paths):
    def register(function):
        for path in paths:
            ENDPOINTS[f"{method} {path}"] = function
        return function

    return register


def route(method, path):
    """Return the endpoint's name and the values in its path. A slash in a value must be encoded."""
    for name in ENDPOINTS:
        found = re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", name), f"{method} {path}")
        if found:
            return name, {key: unquote(value) for key, value in found.groupdict().items()}
    raise no_such_endpoint()


class Call:
    """One request: who makes it, its parameters, and the things that its path names."""

    def __init__(self, gitlab, who, path_values, parameters):
        self.gitlab = gitlab
        self.who = who
        self.path = path_values
        self.parameters = parameters

    def is_set(self, name):
        return str(self.parameters.get(name)).lower() in ("true", "1")

    def require_role(self, role):
        if self.project.role_of(self.who) < role:
            raise forbidden()

    def keep_matching(self, items, *names):
        """Return the items that have the asked value in each of the named fields."""
        asked = {name: self.parameters[name] for name in names if name in self.parameters}
        return [item for item in items if all(item[name] == asked[name] for name in asked)]

    @property
    def project(self):
        project = self.gitlab.find_project(self.path["id"])
        if project is None or not project.is_visible_to(self.who):
            raise not_found("Project")
        return project

    @property
    def merge_request(self):
        return self._find(self.project.merge_requests, "iid", "merge_request_iid")

    @property
    def issue(self):
        visible = [one for one in self.project.issues if one.is_visible_to(self.who)]
        return self._find(visible, "iid", "issue_iid")

    @property
    def issuable(self):
        return self.issue if "issue_iid" in self.path else self.merge_request

    @property
    def note(self):
        return self._find(self.issuable.notes, "id", "note_id")

    @property
    def sha(self):
        return require_commit(self.project.repo, self.path["sha"])

    @property
    def pipeline(self):
        return self._find(self.project.pipelines, "id", "pipeline_id")

    @property
    def job(self):
        """A bridge or an external status has an id too, but is not found by it."""
        jobs = [job for pipeline in self.project.pipelines for job in pipeline.jobs]
        return self._find([job for job in jobs if job.kind == "build"], "id", "job_id")

    def _find(self, items, attribute, name):
        if not self.path[name].isdigit():
            raise Refused(400, error=f"{name} is invalid")
        for item in items:
            if getattr(item, attribute) == int(self.path[name]):
                return item
        raise not_found()


# Accounts and projects


@endpoint("GET", "/user")
def current_user(call):
    if call.who is None:
        raise Refused(401, message="401 Unauthorized")
    return user_json(call.who)


@endpoint("GET", "/users")
def list_users(call):
    wanted = call.parameters.get("username")
    return [user_json(name) for name in USER_IDS if wanted is None or wanted.lower() == name]


@endpoint("GET", PROJECT)
def get_project(call):
    """A role that comes from an invited group shows in neither of the `permissions`."""
    project = call.project
    permissions = {"project_access": None, "group_access": None}
    if call.who in project.members and project.access_through != "invited group":
        access = {"access_level": project.role_of(call.who), "notification_level": 3}
        permissions[f"{project.access_through}_access"] = access
    return {
        "id": project.id,
        "path": project.name.rpartition("/")[2],
        "path_with_namespace": project.name,
        "web_url": project.url,
        "http_url_to_repo": f"{project.url}.git",
        "default_branch": "main",
        "visibility": "private" if project.private else "public",
        "archived": project.archived,
        "issues_enabled": project.has_issues,
        "issues_access_level": "enabled" if project.has_issues else "disabled",
        "merge_requests_enabled": True,
        "merge_method": project.merge_method,
        "only_allow_merge_if_pipeline_succeeds": project.pipeline_must_succeed,
        "allow_merge_on_skipped_pipeline": None,
        "only_allow_merge_if_all_discussions_are_resolved": project.threads_must_be_resolved,
        "permissions": permissions,
    }


@endpoint("GET", PROJECT + "/members/all/{user_id}")
def get_member(call):
    if not call.path["user_id"].isdigit():
        raise Refused(400, error="user_id is invalid")
    name = USERNAMES.get(int(call.path["user_id"]))
    if name not in call.project.members:
        raise not_found()
    return user_json(name) | {"access_level": call.project.role_of(name)}


# Merge requests


def _listed(call, issuables):
    """Return issues or merge requests as asked: by default in every state, newest first."""
    state = call.parameters.get("state", "all")
    if state not in ("all", "opened", "closed", "merged", "locked"):
        raise Refused(400, error="state does not have a valid value")
    order = call.parameters.get("order_by", "created_at")
    kept = [one for one in issuables if state in ("all", one.state)]
    kept.sort(key=lambda one: (getattr(one, order), one.id))
    if call.parameters.get("sort") != "asc":
        kept.reverse()
    return [one.json() for one in kept if one.is_visible_to(call.who)]


@endpoint("GET", PROJECT + "/merge_requests")
def list_merge_requests(call):
    listed = _listed(call, call.project.merge_requests)
    return call.keep_matching(listed, "source_branch", "target_branch")


@endpoint("GET", MERGE_REQUEST)
def get_merge_request(call):
    reply = call.merge_request.whole_json()
    if call.is_set("include_diverged_commits_count"):
        reply["diverged_commits_count"] = call.merge_request.commits_behind()
    return reply


@endpoint("POST", PROJECT + "/merge_requests")
def create_merge_request(call):
    """The diff is made in the background, so this reply does not have it yet."""
    project = call.project
    require(call.parameters, "source_branch", "target_branch", "title")
    call.require_role(DEVELOPER)
    source = call.parameters["source_branch"]
    target = call.parameters["target_branch"]
    for side, branch in (("source_branch", source), ("target_branch", target)):
        if branch not in project.branches():
            raise Refused(400, message={side: ["does not exist"]})
    for other in project.merge_requests:
        is_open_here = other.state == "opened" and other.source_project is project
        if is_open_here and (other.source_branch, other.target_branch) == (source, target):
            reason = "Another open merge request already exists for this source branch"
            raise Refused(409, message=[f"{reason}: !{other.iid}"])
    title = call.parameters["title"]
    merge_request = project.add_merge_request(call.who, title, source, target, project)
    _set_description_and_reviewers(call, merge_request)
    return merge_request.whole_json() | {
        "diff_refs": None,
        "changes_count": None,
        "merge_status": "checking",
        "detailed_merge_status": "preparing",
    }


@endpoint("PUT", MERGE_REQUEST)
def update_merge_request(call):
    """There is no parameter for a draft: the title alone makes one."""
    merge_request = call.merge_request
    if not call.parameters.keys() & {"title", "description", "reviewer_ids"}:
        reason = "are missing, at least one parameter must be provided"
        raise Refused(400, error=f"title, description, reviewer_ids {reason}")
    if call.who != merge_request.author:
        call.require_role(DEVELOPER)
    if "title" in call.parameters:
        merge_request.retitle(call.who, call.parameters["title"])
    _set_description_and_reviewers(call, merge_request)
    return merge_request.whole_json()


def _set_description_and_reviewers(call, merge_request):
    if "description" in call.parameters:
        merge_request.describe(call.who, call.parameters["description"] or "")
    if "reviewer_ids" in call.parameters:
        names = [USERNAMES.get(number) for number in call.parameters["reviewer_ids"]]
        merge_request.set_reviewers(call.who, names)


@endpoint("GET", MERGE_REQUEST + "/reviewers")
def list_reviewers(call):
    return call.merge_request.reviewers_json()


@endpoint("GET", MERGE_REQUEST + "/approvals")
def get_approvals(call):
    return approvals_json(call.merge_request)


@endpoint("GET", MERGE_REQUEST + "/approval_state")
def get_approval_state(call):
    if call.gitlab.tier == "community":
        raise no_such_endpoint()
    return approval_state_json(call.merge_request)


@endpoint("GET", PROJECT + "/approval_rules")
def list_approval_rules(call):
    if call.gitlab.tier == "community":
        raise no_such_endpoint()
    if call.gitlab.tier == "free" or call.project.archived:
        raise forbidden()
    return [rule.project_json() for rule in call.project.approval_rules]


# Issues


@endpoint("GET", PROJECT + "/issues")
def list_issues(call):
    issues = _listed(call, call.project.issues) if call.project.has_issues else []
    if "confidential" not in call.parameters:
        return issues
    return [issue for issue in issues if issue["confidential"] == call.is_set("confidential")]


@endpoint("GET", ISSUE)
def get_issue(call):
    return call.issue.json()


@endpoint("POST", PROJECT + "/issues")
def create_issue(call):
    project = call.project
    require(call.parameters, "title")
    if not project.has_issues:
        raise forbidden()
    title = call.parameters["title"]
    description = call.parameters.get("description")
    number = project.issue(title, description, call.who, confidential=call.is_set("confidential"))
    return project.numbered(number).json()


# Notes


def _note_reply(note):
    return note.json() if note else CommandsOnly()


@endpoint("GET", MERGE_REQUEST + "/discussions", ISSUE + "/discussions")
def list_discussions(call):
    """This takes a token even in a public project."""
    current_user(call)
    return [discussion_json(notes) for notes in call.issuable.discussions(call.who).values()]


@endpoint("POST", MERGE_REQUEST + "/notes", ISSUE + "/notes")
def create_note(call):
    require(call.parameters, "body")
    is_internal = call.is_set("internal")
    return _note_reply(
        call.issuable.say(call.who, call.parameters["body"], is_internal=is_internal)
    )


@endpoint("PUT", MERGE_REQUEST + "/notes/{note_id}", ISSUE + "/notes/{note_id}")
def update_note(call):
    require(call.parameters, "body")
    if call.note.author != call.who or call.note.is_system:
        raise forbidden()
    return _note_reply(call.issuable.edit(call.who, call.note, call.parameters["body"]))


@endpoint("POST", MERGE_REQUEST + "/discussions")
def create_discussion(call):
    require(call.parameters, "body")
    fields = {"type": "DiscussionNote"}
    if "position" in call.parameters:
        position = checked_position(call.merge_request, call.parameters["position"])
        fields = {"type": "DiffNote", "position": position}
    note = call.merge_request.say(call.who, call.parameters["body"], **fields)
    return discussion_json([note]) if note else CommandsOnly()


@endpoint(
    "POST",
    MERGE_REQUEST + "/discussions/{discussion_id}/notes",
    ISSUE + "/discussions/{discussion_id}/notes",
)
def reply_in_discussion(call):
    require(call.parameters, "body")
    note = call.issuable.reply(call.who, call.path["discussion_id"], call.parameters["body"])
    return _note_reply(note)


@endpoint("GET", PROJECT + "/events")
def list_events(call):
    """Only comments make events here. `after` is a day, and leaves out the whole of that day."""
    last_day_left_out = call.parameters.get("after", "")[:10]
    events = [
        note.event_json()
        for note in call.project.notes()
        if not note.is_system
        and note.is_visible_to(call.who)
        and note.created_at[:10] > last_day_left_out
    ]
    return events if call.parameters.get("sort") == "asc" else events[::-1]


# The repository


@endpoint("GET", PROJECT + "/repository/branches/{branch}")
def get_branch(call):
    project = call.project
    name = call.path["branch"]
    if name not in project.branches():
        raise not_found("Branch")
    is_main = name == "main"
    return {
        "name": name,
        "commit": commit_json(project, f"refs/heads/{name}"),
        "default": is_main,
        "protected": is_main,
        "developers_can_push": False,
        "developers_can_merge": is_main and project.developers_can_merge,
    }


@endpoint("GET", PROJECT + "/repository/commits")
def list_commits(call):
    """A branch that does not exist has an empty history, and is no error."""
    sha = find_commit(call.project.repo, call.parameters.get("ref_name", "main"))
    if not sha:
        return []
    options = ["--first-parent"] if call.is_set("first_parent") else []
    return commits_json(call.project, *options, sha)


@endpoint("GET", COMMIT)
def get_commit(call):
    """`last_pipeline` is the newest of any branch and any source, a schedule included."""
    pipelines = pipelines_of_commit(call.project, call.sha)
    return commit_json(call.project, call.sha) | {
        "project_id": call.project.id,
        "status": pipelines[0].status if pipelines else None,
        "last_pipeline": pipelines[0].json() if pipelines else None,
    }


@endpoint("GET", COMMIT + "/merge_requests")
def list_merge_requests_of_commit(call):
    """Open and closed merge requests that hold the commit are listed too."""
    sha = call.sha
    return _listed(call, [one for one in call.project.merge_requests if one.has_commit(sha)])


@endpoint("GET", PROJECT + "/repository/compare")
def compare(call):
    project = call.project
    require(call.parameters, "from", "to")
    old = require_commit(project.repo, call.parameters["from"], "Ref")
    new = require_commit(project.repo, call.parameters["to"], "Ref")
    base = old if call.is_set("straight") else project.repo.git("merge-base", old, new)
    commits = commits_json(project, "--reverse", f"{old}..{new}")
    return {
        "commit": commits[-1] if commits else None,
        "commits": commits,
        "diffs": diffs_json(project.repo, base, new),
        "compare_timeout": False,
        "compare_same_ref": old == new,
    }


# Pipelines


@endpoint("GET", COMMIT + "/statuses")
def list_statuses(call):
    """Every job of every pipeline of the commit is listed, oldest first."""
    current_user(call)
    pipelines = pipelines_of_commit(call.project, call.sha)
    if "pipeline_id" in call.parameters:
        pipelines = [one for one in pipelines if str(one.id) == call.parameters["pipeline_id"]]
    jobs = [
        job for one in pipelines for job in (one.jobs if call.is_set("all") else one.latest_jobs)
    ]
    if "stage" in call.parameters:
        jobs = [job for job in jobs if job.stage == call.parameters["stage"]]
    jobs.sort(key=lambda job: job.id, reverse=call.parameters.get("sort") == "desc")
    return call.keep_matching([job.commit_status_json() for job in jobs], "ref", "name")


@endpoint("POST", PROJECT + "/statuses/{sha}")
def create_status(call):
    call.require_role(DEVELOPER)
    status = post_status(call.project, call.who, call.path["sha"], call.parameters)
    return status.commit_status_json()


@endpoint("GET", PROJECT + "/pipelines")
def list_pipelines(call):
    """Child pipelines are listed only when their source is asked for."""
    wants_children = call.parameters.get("source") == "parent_pipeline"
    pipelines = [one.json() for one in call.project.pipelines if one.is_child == wants_children]
    if call.parameters.get("sort") != "asc":
        pipelines.reverse()
    return call.keep_matching(pipelines, "sha", "ref", "source", "status")


@endpoint("GET", PIPELINE)
def get_pipeline(call):
    return call.pipeline.whole_json()


@endpoint("GET", PIPELINE + "/jobs")
def list_jobs(call):
    return _jobs_json(call, "build")


@endpoint("GET", PIPELINE + "/bridges")
def list_bridges(call):
    return _jobs_json(call, "bridge")


def _jobs_json(call, kind):
    jobs = call.pipeline.jobs if call.is_set("include_retried") else call.pipeline.latest_jobs
    scope = call.parameters.get("scope") or call.parameters.get("scope[]")
    return [
        job.json() for job in reversed(jobs) if job.kind == kind and scope in (None, job.status)
    ]


@endpoint("POST", PIPELINE + "/retry")
def retry_pipeline(call):
    """This succeeds even when there is nothing to run again."""
    if not call.project.may_run_pipelines(call.who, call.pipeline.ref):
        raise forbidden()
    call.pipeline.retry()
    return call.pipeline.whole_json()


@endpoint("GET", PROJECT + "/jobs/{job_id}")
def get_job(call):
    return call.job.json()


@endpoint("GET", PROJECT + "/jobs/{job_id}/trace")
def get_trace(call):
    current_user(call)
    if call.project.private:
        call.require_role(REPORTER)
    return call.job.trace()
