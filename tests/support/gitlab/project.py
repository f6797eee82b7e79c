"""A project on the loopback GitLab, and what people do to it in a test."""

from tests.support.gitlab.approvals import ApprovalRule
from tests.support.gitlab.issues import Issue, IssueNumber
from tests.support.gitlab.merge_requests import MergeRequest
from tests.support.gitlab.people import DEVELOPER, MAINTAINER, REPORTER, default_members
from tests.support.gitlab.pipelines import Pipeline
from tests.support.gitlab.positions import position_of_line
from tests.support.gitlab.records import new_id, now
from tests.support.gitlab.statuses import pipelines_of_commit, post_status

# Tests that run on every forge use GitHub's words.
_GITLAB_STATES = {"failure": "failed", "error": "failed"}
_GITHUB_STATES = {"failed": "failure", "running": "pending"}


class Project:
    """It has the methods of `github_api.Hosted`, and its `repo` too is the forge's own."""

    def __init__(self, gitlab, name, repo, private=True):
        self.gitlab = gitlab
        self.id = new_id()
        self.name = name
        self.url = f"{gitlab.url}/{name}"
        self.repo = repo
        self.private = private
        self.archived = False
        self.has_issues = True
        self.members = default_members()
        # Where Gofer's role comes from: "project", "group" or "invited group".
        self.access_through = "group"
        # As in a new project, main is protected and only maintainers may merge into it.
        self.developers_can_merge = False
        self.merge_method = "merge"
        self.pipeline_must_succeed = False
        self.threads_must_be_resolved = False
        self.resets_approvals_on_push = False
        self.approval_rules = []
        self.merge_requests = []
        self.issues = []
        self.pipelines = []
        # Every quick action that anyone has sent, whether or not it had an effect.
        self.quick_actions = []
        gitlab.projects.append(self)

    # Access

    def role_of(self, who):
        return self.members.get(who, 0)

    def is_visible_to(self, who):
        return not self.private or who in self.members

    def may_run_pipelines(self, who, ref):
        """Retrying, or posting a status, on a protected branch takes the right to merge there."""
        is_restricted = ref == "main" and not self.developers_can_merge
        return self.role_of(who) >= (MAINTAINER if is_restricted else DEVELOPER)

    def archive(self):
        self.archived = True

    def reading_token(self):
        """Return the settings with a token that only reads, though its account may write."""
        return {"GITLAB_TOKEN": self.gitlab.reading_token}

    def reading_account(self):
        """Return the settings with a token whose account only reads."""
        self.let_only_read("gofer")
        return {"GITLAB_TOKEN": self.gitlab.token}

    def let_only_read(self, who):
        self.members[who] = REPORTER

    @property
    def fork(self):
        """Return the author's fork. It is as private as this project, and Gofer is no member."""
        name = f"author/{self.name.rpartition('/')[2]}"
        fork = self.gitlab.find_project(name)
        if fork is None:
            fork = Project(self.gitlab, name, self.repo, self.private)
            fork.members = {"author": MAINTAINER}
        return fork

    # Branches

    def branches(self):
        return self.repo.git("branch", "--format=%(refname:short)").split()

    def push(self, *branches):
        for merge_request in self.merge_requests:
            is_open_here = merge_request.state == "opened" and merge_request.source_project is self
            if is_open_here and merge_request.source_branch in branches:
                merge_request.follow_source_branch()

    def fetch(self):
        """The developer's clone is the forge's own repository here."""

    def protect(self, approvals=0, checks=(), ignores_stale=False, must_be_current=False):
        """GitLab cannot require a check by its name, so `checks` requires the whole pipeline."""
        self.approval_rules = [ApprovalRule("All Members", approvals)] if approvals else []
        self.pipeline_must_succeed = bool(checks)
        self.resets_approvals_on_push = ignores_stale
        self.merge_method = "rebase_merge" if must_be_current else "merge"

    # Merge requests

    def numbered(self, number):
        """Return the issue for a number that `issue` gave, and else the merge request."""
        return (self.issues if isinstance(number, IssueNumber) else self.merge_requests)[number - 1]

    def add_merge_request(self, author, title, source_branch, target_branch, source_project):
        iid = len(self.merge_requests) + 1
        merge_request = MergeRequest(
            self, iid, author, title, source_branch, target_branch, source_project
        )
        self.merge_requests.append(merge_request)
        return merge_request

    def open_pull(self, head, base="main", *, draft=False, fork=False, author="author"):
        title = f"Draft: Work on {head}" if draft else f"Work on {head}"
        source_project = self.fork if fork else self
        merge_request = self.add_merge_request(author, title, head, base, source_project)
        if fork:
            self.repo.git("branch", "-D", head)
        return merge_request.iid

    def merge(self, number, *, squash=True):
        self.numbered(number).merge(squash)

    def can_merge(self, number):
        return self.numbered(number).merge_status() == "mergeable"

    def close(self, number):
        self.numbered(number).set_state("closed")

    def ask(self, number, who):
        self.numbered(number).request_review("author", who)

    def ask_team(self, number, name, members):
        """A group cannot be a reviewer on GitLab. It is asked by an approval rule."""
        self.require_approval(name, 1, members, group=name, number=number)

    def require_approval(self, name, required, approvers=(), *, number=None, **options):
        """Add an `ApprovalRule` to the project, or to the merge request with that number."""
        rule = ApprovalRule(name, required, tuple(approvers), **options)
        if number is None:
            self.approval_rules.append(rule)
        else:
            self.numbered(number).own_rules.append(rule)
            self.numbered(number).updated_at = now()

    def review(self, number, who, state, body="A review.", *, joins_reviewers=True):
        """Submit a review. By default, one who requests changes first becomes a reviewer."""
        merge_request = self.numbered(number)
        if body:
            merge_request.say(who, body)
        if state == "APPROVED":
            merge_request.approve(who)
        elif state == "COMMENTED":
            merge_request.finish_review(who)
        else:
            if joins_reviewers:
                merge_request.set_reviewers(who, [*merge_request.reviewers, who])
            merge_request.request_changes(who)

    def wait_for_stale_reviews(self, number):
        """A push resets approvals at once here."""

    # Issues and notes

    def issue(self, title, body="", who="author", *, confidential=False):
        issue = Issue(self, len(self.issues) + 1, who, title)
        issue.is_confidential = confidential
        self.issues.append(issue)
        if body:
            issue.describe(who, body)
        return IssueNumber(issue.iid)

    def notes(self):
        """Return the notes of all issues and merge requests, oldest first."""
        notes = [note for parent in self.issues + self.merge_requests for note in parent.notes]
        return sorted(notes, key=lambda note: note.id)

    def say(self, number, who, body, *, internal=False):
        note = self.numbered(number).say(who, body, is_internal=internal)
        return note and note.json()

    def edit(self, comment, who, body):
        [note] = [one for one in self.notes() if one.id == comment["id"]]
        note.parent.edit(who, note, body)

    def say_on_line(self, number, who, path, line, body, *, is_old=False):
        """Reply in the thread on that line, as on Gitea, or start one if there is none."""
        merge_request = self.numbered(number)
        position = position_of_line(merge_request, path, line, is_old)
        for note in merge_request.notes:
            if note.position == position:
                merge_request.reply(who, note.discussion_id, body)
                return
        merge_request.say(who, body, type="DiffNote", position=position)

    # Pipelines

    def pipeline(self, revision, jobs=None, log="", *, source="push", ref=None, yaml_errors=None):
        """Return a new pipeline of a branch, with a GitLab status for each job's name."""
        sha = self.repo.git("rev-parse", revision)
        ref = ref or (revision if revision in self.branches() else "main")
        pipeline = Pipeline(self, sha, ref, source, yaml_errors=yaml_errors)
        pipeline.add_jobs(jobs or {}, log)
        return pipeline

    def merge_request_pipeline(
        self, number, jobs=None, log="", *, merged_results=False, in_fork=False
    ):
        """Return a new pipeline of a merge request's head, or of its merge with the target."""
        merge_request = self.numbered(number)
        sha = merge_request.make_merge_ref() if merged_results else merge_request.sha
        ref = f"refs/merge-requests/{number}/{'merge' if merged_results else 'head'}"
        project = self.fork if in_fork else self
        pipeline = Pipeline(project, sha, ref, "merge_request_event", merge_request)
        pipeline.add_jobs(jobs or {}, log)
        return pipeline

    def fail_a_job(self, branch, lines):
        return self.pipeline(branch, {"unit": "failed"}, "\n".join(lines)).url

    def status(self, revision, context, state, description=None, link=None):
        """Post a status as another CI service would."""
        sha = self.repo.git("rev-parse", revision)
        if state == "pending" and self.statuses_of(sha).get(context) == "pending":
            return
        fields = {"name": context, "state": _GITLAB_STATES.get(state, state)}
        fields |= {"description": description, "target_url": link}
        if revision in self.branches():
            fields["ref"] = revision
        elif not self.repo.git("rev-list", f"main..{sha}"):
            fields["ref"] = "main"
        post_status(self, "ci", sha, fields)

    def statuses_of(self, sha):
        return {
            job.name: _GITHUB_STATES.get(job.status, job.status)
            for pipeline in reversed(pipelines_of_commit(self, sha))
            for job in pipeline.latest_jobs
            if job.kind == "external"
        }

    # What Gofer has written, in the shapes that the other forges give

    def pulls_by_gofer(self):
        return [
            {
                "number": one.iid,
                "title": one.title,
                "body": one.description,
                "state": "open" if one.state == "opened" else "closed",
                "draft": one.is_draft,
                "html_url": one.url,
                "requested_reviewers": [{"login": name} for name in one.reviewers],
                "head": {"ref": one.source_branch, "sha": one.sha},
                "base": {"ref": one.target_branch},
            }
            for one in self.merge_requests
            if one.author == "gofer"
        ]

    def issues_by_gofer(self):
        return [(one.title, one.description) for one in self.issues if one.author == "gofer"]

    def reviews_by_gofer(self, number):
        """Return each run of notes on lines, with the plain note after it as its summary."""
        return [("COMMENTED", body, lines) for body, lines in self._posts_by_gofer(number) if lines]

    def comments_by_gofer(self, number):
        """Return the other plain notes. A review with no note on a line looks like one of them."""
        return [body for body, lines in self._posts_by_gofer(number) if not lines]

    def _posts_by_gofer(self, number):
        on_lines = {}
        for note in self.numbered(number).notes:
            if note.author != "gofer" or note.is_system:
                continue
            if note.position is None:
                yield note.body, on_lines
                on_lines = {}
                continue
            line = note.position["new_line"] or note.position["old_line"]
            place = (note.position["new_path"], line)
            if note.is_reply:
                yield "", {place: note.body}
            else:
                on_lines[place] = note.body
        if on_lines:
            yield "", on_lines
