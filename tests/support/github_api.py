"""The loopback GitHub's data and replies. `check_github_api` holds them to the published API."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import unquote

from tests.support.repos import Repo

_ids = itertools.count(1000)
STEP_START, STEP_END = "2030-01-01T10:00:05Z", "2030-01-01T10:00:09Z"


@dataclass
class Protected:
    """What main requires, by classic protection or by a ruleset."""

    approvals: int = 0
    checks: tuple = ()
    ignores_stale: bool = False
    must_be_current: bool = False
    is_ruleset: bool = False


@dataclass
class Hosted:
    """A repository, and what people do to it. `gitea.Project` has the same methods."""

    name: str
    repo: Repo
    private: bool
    url: str
    archived: bool = False
    has_drafts: bool = True
    protected: Protected | None = None
    is_token_admin: bool = True
    may_account_push: bool = True
    may_token_push: bool = True
    readers: set = field(default_factory=set)
    teams: dict = field(default_factory=dict)
    pulls: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    statuses: dict = field(default_factory=dict)
    logs: dict = field(default_factory=dict)
    issues: list = field(default_factory=list)
    # By the number of an issue or pull request.
    reviews: dict = field(default_factory=lambda: defaultdict(list))
    comments: dict = field(default_factory=lambda: defaultdict(list))
    line_comments: dict = field(default_factory=lambda: defaultdict(list))

    def archive(self):
        self.archived = True

    def reading_token(self):
        """Return the settings with a token that only reads, though its account may write."""
        self.may_token_push = False
        return {}

    def reading_account(self):
        """Return the settings with a token whose account only reads."""
        self.may_account_push = False
        return {}

    def pull(self, number, head, base="main", *, draft=False, fork=False, author="author"):
        sha = self.repo.git("rev-parse", head)
        self.repo.git("update-ref", f"refs/pull/{number}/head", sha)
        pull = {
            "number": number,
            "node_id": f"PR_{next(_ids)}",
            "state": "open",
            "draft": draft,
            "title": f"Work on {head}",
            "body": None,
            "user": {"login": author},
            "created_at": _now(),
            "updated_at": _now(),
            "requested_reviewers": [],
            "head": {"ref": head, "sha": sha, "repo": {"id": 2 if fork else 1}},
            "base": {"ref": base, "sha": self.repo.git("rev-parse", base), "repo": {"id": 1}},
        }
        self.pulls.insert(0, pull)
        return pull

    def open_pull(self, head, **options):
        number = self.pull(self._next_number(), head, **options)["number"]
        if options.get("fork"):
            self.repo.git("branch", "-D", head)
        return number

    def push(self, *branches):
        for pull in self.pulls:
            if pull["head"]["ref"] in branches:
                sha = pull["head"]["sha"] = self.repo.git("rev-parse", pull["head"]["ref"])
                self.repo.git("update-ref", f"refs/pull/{pull['number']}/head", sha)
                pull["updated_at"] = _now()

    def branches(self):
        return self.repo.git("branch", "--format=%(refname:short)").split()

    def fetch(self):
        """The developer's clone is the forge's own repository here."""

    def merge(self, number):
        pull = self.numbered(number)
        self.repo.git("merge", "--squash", pull["head"]["ref"])
        sha = self.repo.commit(pull["title"])
        pull |= {"state": "closed", "merge_commit_sha": sha, "merged_at": _now()}

    def pulls_by_gofer(self):
        return [one for one in reversed(self.pulls) if one["user"]["login"] == "gofer"]

    def numbered(self, number):
        return next((one for one in self.pulls + self.issues if one["number"] == int(number)), None)

    def ask(self, number, who):
        self.numbered(number)["requested_reviewers"].append({"login": who})
        self.numbered(number)["updated_at"] = _now()

    def ask_team(self, number, name, members):
        self.teams[name] = members
        self.numbered(number)["requested_teams"] = [{"slug": name}]
        self.numbered(number)["updated_at"] = _now()

    def protect(self, **rules):
        self.protected = Protected(**rules)

    def can_merge(self, number):
        return self.merge_state(self.numbered(number)) == "clean"

    def wait_for_stale_reviews(self, number):
        """They are stale at once here."""

    def merge_state(self, pull):
        rules, head = self.protected, pull["head"]["sha"]
        if not rules:
            return "clean"
        approvers = {
            one["user"]["login"]
            for one in self.reviews[pull["number"]]
            if one["state"] == "APPROVED" and (one["commit_id"] == head or not rules.ignores_stale)
        }
        passed = {
            job["name"]
            for job in self.jobs
            if job["head_sha"] == head and job["conclusion"] in ("success", "skipped")
        }
        statuses = self.statuses.get(head, {})
        passed |= {name for name, status in statuses.items() if status["state"] == "success"}
        if len(approvers) < rules.approvals or not passed >= set(rules.checks):
            return "blocked"
        if rules.must_be_current and self.repo.git("rev-list", f"{head}..main"):
            return "behind"
        return "clean"

    def review(self, number, who, state, body="A review."):
        pull = self.numbered(number)
        asked = [one for one in pull["requested_reviewers"] if one["login"] != who]
        pull |= {"requested_reviewers": asked, "updated_at": _now()}
        review = {"state": state, "commit_id": pull["head"]["sha"], "submitted_at": _now()}
        return self.add(self.reviews[number], who, body, **review)

    def close(self, number):
        self.numbered(number)["state"] = "closed"

    def issue(self, title, body="", who="author"):
        fields = {"number": self._next_number(), "title": title, "state": "open"}
        return self.add(self.issues, who, body, created_at=_now(), **fields)["number"]

    def say(self, number, who, body):
        self.numbered(number)["updated_at"] = _now()
        issue = f"https://api.example.com/repos/{self.name}/issues/{number}"
        comment = self.add(self.comments[number], who, body, created_at=_now(), issue_url=issue)
        kind = "pull" if "head" in self.numbered(number) else "issues"
        comment["html_url"] = f"{self.url}/{kind}/{number}#issuecomment-{comment['id']}"
        return comment

    def edit(self, comment, who, body):
        comment["body"] = body

    def let_only_read(self, who):
        self.readers.add(who)

    def statuses_of(self, sha):
        return {name: one["state"] for name, one in self.statuses.get(sha, {}).items()}

    def say_on_line(self, number, who, path, line, body, *, is_old=False):
        """A review of one comment, whose hunk runs from its start to the line, as GitHub's does."""
        review = self.review(number, who, "COMMENTED", "")
        review["id"] = next(_ids)
        side = "LEFT" if is_old else "RIGHT"
        return self.add_line_comment(number, who, review, body, path, line, side)

    def patch_of(self, number, commit, path):
        """The hunks of one file in a pull request at `commit`, or "" if it leaves that alone."""
        diff = self.repo.git("diff", "-M", f"{self.numbered(number)['base']['ref']}...{commit}")
        # Git puts a tab after a name that has a space.
        diff = diff.replace(f"+++ b/{path}\t\n", f"+++ b/{path}\n")
        from_this_file_on = diff.partition(f"+++ b/{path}\n")[2]
        return from_this_file_on.partition("\ndiff --git")[0]

    def add_line_comment(self, number, who, review, body, path, line, side):
        patch = self.patch_of(number, review["commit_id"], path)
        fields = {
            "id": next(_ids),
            "pull_request_review_id": review["id"],
            "created_at": _now(),
            "path": path,
            "line": line,
            "original_line": line,
            "side": side,
            "diff_hunk": _hunk_ending_at(patch, line, side),
        }
        return self.add(self.line_comments[number], who, body, **fields)

    def add(self, posts, who, body, **fields):
        page = f"{self.url}/{'issues' if posts is self.issues else 'pull'}/{next(_ids)}"
        posts.append({"id": next(_ids), "user": {"login": who}, "body": body, "html_url": page})
        posts[-1] |= fields
        return posts[-1]

    def reviews_by_gofer(self, number):
        """Each one's state and body, and its comments by path and line."""
        return [
            (
                review["state"],
                review["body"],
                {
                    (one["path"], one["line"]): one["body"]
                    for one in self.line_comments[number]
                    if one["pull_request_review_id"] == review["id"]
                },
            )
            for review in self.reviews[number]
            if review["user"]["login"] == "gofer"
        ]

    def comments_by_gofer(self, number):
        return [one["body"] for one in self.comments[number] if one["user"]["login"] == "gofer"]

    def issues_by_gofer(self):
        return [(it["title"], it["body"]) for it in self.issues if it["user"]["login"] == "gofer"]

    def _next_number(self):
        return max((one["number"] for one in self.pulls + self.issues), default=0) + 1

    def run(self, revision, jobs, log="", workflow=1, event="push", ref=None):
        """A workflow run, with a conclusion (None while it runs) for each job. Gives its id."""
        run_id, sha = next(_ids), self.repo.git("rev-parse", revision)
        worst = next(one for one in (None, "failure", *jobs.values()) if one in jobs.values())
        run = {
            "id": run_id,
            "name": "CI",
            "workflow_id": workflow,
            "event": event,
            "head_branch": ref or ("main" if revision == sha else revision),
            "head_sha": sha,
        }
        run["check_suite_id"] = run_id
        self.runs.insert(0, run | _outcome(worst))
        for name, conclusion in jobs.items():
            times = {"started_at": STEP_START, "completed_at": STEP_END}
            steps = [
                {"name": "Set up job", "number": 1, **_outcome("success")},
                {"name": "Run tests", "number": 2, **_outcome(conclusion), **times},
            ]
            job = {"id": next(_ids), "run_id": run_id, "name": name, "head_sha": sha}
            if conclusion == "waiting":
                steps = []
            self.jobs.append(job | _outcome(conclusion) | {"steps": steps})
            self.logs[job["id"]] = log.encode()
        return run_id

    def finish(self, run_id, conclusion, log=""):
        """End the jobs of a run that are under way."""
        for job in self.jobs:
            if job["run_id"] == run_id and job["conclusion"] is None:
                job.update(_outcome(conclusion))
                self.logs[job["id"]] = log.encode()
        next(run for run in self.runs if run["id"] == run_id).update(_outcome(conclusion))

    def hold_a_run(self, revision):
        """A newcomer's run, which starts no job until a maintainer approves it."""
        self.run(revision, {"unit": "action_required"}, workflow=9, event="pull_request")
        self.jobs.pop()

    def fail_a_job(self, branch, lines):
        run = self.run(branch, {"unit": "failure"}, "\n".join(lines))
        return f"{self.url}/actions/runs/{run}"

    def status(self, revision, context, state, description=None, link=None):
        status = {"context": context, "state": state, "description": description}
        status["target_url"] = link
        self.statuses.setdefault(self.repo.git("rev-parse", revision), {})[context] = status


class Unprocessable(Exception):
    pass


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _hunk_ending_at(patch, line, side):
    own_sign = "-" if side == "LEFT" else "+"
    for row in patch.splitlines():
        if row.startswith("@@"):
            hunk = []
            number = int(re.search(rf" \{own_sign}(\d+)", row)[1]) - 1
        hunk.append(row)
        if row.startswith((" ", own_sign)):
            number += 1
            if number == line:
                return "\n".join(hunk)
    raise Unprocessable("Line could not be resolved")


def _outcome(conclusion):
    if conclusion == "waiting":
        return {"status": "waiting", "conclusion": None}
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}


def _page(key, items):
    return {"paged": key, "total_count": len(items), key: items}


class Api:
    REPOSITORY = "/repos/{owner}/{repo}"

    def __init__(self):
        self.repositories: dict[str, Hosted] = {}
        self.organisations = {"acme"}
        self.log_store = ""
        own = {
            "": self._repository,
            "/pulls": self._pulls,
            "/pulls/{pull_number}": self._pull,
            "/pulls/{pull_number}/reviews": self._listing("reviews"),
            "/pulls/{pull_number}/comments": self._listing("line_comments"),
            "/issues": self._issues,
            "/issues/comments": self._recent_comments,
            "/collaborators/{username}/permission": lambda hosted, username, **_: {
                "permission": "read" if username in hosted.readers else "write"
            },
            "/issues/{issue_number}": self._issue,
            "/issues/{issue_number}/comments": self._listing("comments"),
            "/branches/{branch}": self._branch,
            "/branches/{branch}/protection": self._protection,
            "/rules/branches/{branch}": self._rules,
            "/commits": self._commits,
            "/commits/{commit_sha}/pulls": lambda hosted, commit_sha, **_: [
                one for one in hosted.pulls if one.get("merge_commit_sha") == commit_sha
            ],
            "/commits/{ref}/check-runs": self._check_runs,
            "/commits/{ref}/status": self._statuses,
            "/actions/runs": self._runs,
            "/actions/runs/{run_id}/jobs": self._jobs,
            "/actions/runs/{run_id}/attempts/{attempt_number}/jobs": self._jobs,
            "/actions/jobs/{job_id}": self._job,
            "/actions/jobs/{job_id}/logs": self._log,
        }
        self.routes = {self.REPOSITORY + path: reply for path, reply in own.items()} | {
            "/orgs/{org}/repos": self._of_organisation,
            "/orgs/{org}/teams/{team_slug}/members": self._members,
            "/users/{username}/repos": self._of_user,
            "/user/repos": self._private,
            "/user": lambda visible: {"login": "gofer"},
        }
        writes = {
            "/pulls/{pull_number}/reviews": self._post_review,
            "/pulls/{pull_number}/comments/{comment_id}/replies": self._post_reply,
            "/pulls/{pull_number}/requested_reviewers": self._request_reviews,
            "/pulls": self._post_pull,
            "/pulls/{pull_number}": self._change_pull,
            "/actions/runs/{run_id}/rerun-failed-jobs": self._rerun,
            "/issues": self._post_issue,
            "/issues/comments/{comment_id}": self._edit_comment,
            "/statuses/{sha}": self._set_status,
            "/issues/{issue_number}/comments": self._post_comment,
        }
        self.writes = {self.REPOSITORY + path: reply for path, reply in writes.items()}

    @property
    def logs(self):
        return {id: log for one in self.repositories.values() for id, log in one.logs.items()}

    def route(self, path):
        for template in self.routes | self.writes:
            if found := re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), path):
                return template, found.groupdict()
        return None, {}

    def get(self, path, query, token):
        """A JSON value, an address to redirect to, or None for 404."""
        template, values = self.route(path)
        visible = {name: one for name, one in self.repositories.items() if token or not one.private}
        if template and template.startswith(self.REPOSITORY):
            hosted = visible.get(f"{values['owner']}/{values['repo']}")
            return hosted and self.routes[template](hosted, **values, **query)
        return template and self.routes[template](visible.values(), **values, **query)

    def post(self, path, fields):
        """The status and a JSON value."""
        template, values = self.route(path)
        hosted = self.repositories[f"{values.pop('owner')}/{values.pop('repo')}"]
        parts = (value if name == "sha" else int(value) for name, value in values.items())
        return self.writes[template](hosted, *parts, **fields)

    def _post_review(self, hosted, number, commit_id, event, body, comments):
        """GitHub refuses the whole review if one comment is outside the diff."""
        for comment in comments:
            patch = hosted.patch_of(number, commit_id, comment["path"])
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+),?(\d*)", patch)
            if not any(0 <= comment["line"] - int(at) < int(size or 1) for at, size in hunks):
                raise Unprocessable("Line could not be resolved")
        review = hosted.review(number, "gofer", {"COMMENT": "COMMENTED"}[event], body)
        review["id"] = next(_ids)
        for comment in comments:
            hosted.add_line_comment(number, "gofer", review, **comment)
        return 200, review

    def _post_reply(self, hosted, number, comment_id, body):
        """GitHub takes replies only to a thread's first comment, and makes a review for each."""
        comments = hosted.line_comments[number]
        [first] = [one for one in comments if one["id"] == comment_id]
        assert "in_reply_to_id" not in first
        review = hosted.review(number, "gofer", "COMMENTED", "")
        review["id"] = next(_ids)
        place = {key: first[key] for key in ("path", "line", "original_line", "side", "diff_hunk")}
        ids = {"id": next(_ids), "pull_request_review_id": review["id"]}
        ids["in_reply_to_id"] = comment_id
        return 201, hosted.add(comments, "gofer", body, created_at=_now(), **place, **ids)

    def _rerun(self, hosted, run_id):
        """The failed jobs give way to new ones, which are running."""
        for job in hosted.jobs:
            if job["run_id"] == run_id and job["conclusion"] == "failure":
                job.update(id=next(_ids), steps=[], **_outcome(None))
        next(run for run in hosted.runs if run["id"] == run_id).update(_outcome(None))
        return 201, {}

    def _request_reviews(self, hosted, number, reviewers):
        for name in reviewers:
            if name not in ("author", "reviewer", "stranger"):
                raise Unprocessable("Reviews may only be requested from collaborators.")
            hosted.ask(number, name)
        return 201, hosted.numbered(number)

    def graphql(self, query, variables):
        """The one mutation that Gofer sends. GraphQL refuses with the status 200."""
        assert "markPullRequestReadyForReview(input: {pullRequestId: $id})" in query
        for hosted in self.repositories.values():
            for pull in hosted.pulls:
                if pull["node_id"] == variables["id"] and hosted.may_token_push:
                    pull["draft"] = False
                    marked = {"pullRequest": {"isDraft": False}}
                    return {"data": {"markPullRequestReadyForReview": marked}}
        return {"errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]}

    def _post_pull(self, hosted, head, base, title, body, draft=False):
        if any(one["head"]["ref"] == head for one in self._pulls(hosted)):
            raise Unprocessable("A pull request already exists")
        if draft and not hosted.has_drafts:
            raise Unprocessable("Draft pull requests are not supported in this repository.")
        pull = hosted.pull(hosted._next_number(), head, base, draft=draft, author="gofer")
        pull |= {"title": title, "body": body, "html_url": f"{hosted.url}/pull/{pull['number']}"}
        return 201, pull

    def _change_pull(self, hosted, number, **fields):
        hosted.numbered(number).update(fields)
        return 200, hosted.numbered(number)

    def _post_issue(self, hosted, title, body):
        return 201, hosted.numbered(hosted.issue(title, body, "gofer"))

    def _post_comment(self, hosted, number, body):
        return 201, hosted.say(number, "gofer", body)

    def _edit_comment(self, hosted, comment_id, body):
        [comment] = [one for one in self._recent_comments(hosted, "") if one["id"] == comment_id]
        comment["body"] = body
        return 200, comment

    def _set_status(self, hosted, sha, context, state, description, target_url):
        if len(description) > 140:
            raise Unprocessable("description is too long (maximum is 140 characters)")
        hosted.status(sha, context, state, description, target_url)
        return 201, hosted.statuses[sha][context]

    def _recent_comments(self, hosted, since, **_):
        comments = itertools.chain(*hosted.comments.values())
        return [one for one in comments if one["created_at"] >= since]

    def _repository(self, hosted, **_):
        permissions = {"admin": False, "pull": True, "push": hosted.may_account_push}
        return {"has_issues": True, "archived": hosted.archived, "permissions": permissions}

    def _listing(self, kind):
        return lambda hosted, pull_number=0, issue_number=0, **_: list(
            getattr(hosted, kind)[int(pull_number or issue_number)]
        )

    def _issues(self, hosted, **_):
        """GitHub counts pull requests among them."""
        numbers = sorted((one["number"] for one in hosted.pulls + hosted.issues), reverse=True)
        return [self._issue(hosted, number) for number in numbers]

    def _issue(self, hosted, issue_number, **_):
        if (found := hosted.numbered(issue_number)) and "head" in found:
            shared = {key: found[key] for key in ("number", "state", "title", "body", "user")}
            return shared | {"pull_request": {"url": hosted.url}}
        return found

    def _commits(self, hosted, sha, **_):
        rows = hosted.repo.git("log", "--format=%H%x00%P%x00%an%x00%ae%x00%s", sha).splitlines()
        return [
            {
                "sha": id,
                "parents": [{"sha": parent} for parent in parents.split()],
                "commit": {"author": {"name": name, "email": email}, "message": subject},
                "author": {"login": email.partition("@")[0]},
            }
            for id, parents, name, email, subject in (row.split("\0") for row in rows)
        ]

    def _pulls(self, hosted, state="open", **_):
        return [pull for pull in hosted.pulls if pull["state"] == state]

    def _pull(self, hosted, pull_number, **_):
        if not (pull := hosted.numbered(pull_number)) or "head" not in pull:
            return None
        base, head = pull["base"]["sha"], pull["head"]["sha"]
        rows = hosted.repo.git("diff", "--numstat", f"{base}...{head}").splitlines()
        added, removed = (
            sum(int(row.split()[at].strip("-") or 0) for row in rows) for at in (0, 1)
        )
        merged = hosted.repo.git("merge-tree", pull["base"]["ref"], head, check=False)
        size = {"changed_files": len(rows), "additions": added, "deletions": removed}
        is_mergeable = "CONFLICT" not in merged
        state = hosted.merge_state(pull) if is_mergeable else "dirty"
        return pull | size | {"mergeable": is_mergeable, "mergeable_state": state}

    def _branch(self, hosted, branch, **_):
        """Any token reads the required checks of classic protection, and no other part of it."""
        rules = hosted.protected if branch == "main" else None
        is_classic = bool(rules) and not rules.is_ruleset
        names = list(rules.checks) if is_classic else []
        checks = {"enforcement_level": "non_admins" if names else "off", "contexts": names}
        protection = {"enabled": is_classic, "required_status_checks": checks}
        return {"name": unquote(branch), "protected": bool(rules), "protection": protection}

    def _protection(self, hosted, **_):
        rules = hosted.protected
        if not rules or rules.is_ruleset or not hosted.is_token_admin:
            return None
        return {
            "required_status_checks": {
                "strict": rules.must_be_current,
                "contexts": list(rules.checks),
            },
            "required_pull_request_reviews": {
                "required_approving_review_count": rules.approvals,
                "dismiss_stale_reviews": rules.ignores_stale,
            },
        }

    def _rules(self, hosted, branch, **_):
        rules = hosted.protected
        if branch != "main" or not rules or not rules.is_ruleset:
            return []
        reviews = {
            "required_approving_review_count": rules.approvals,
            "dismiss_stale_reviews_on_push": rules.ignores_stale,
        }
        checks = {
            "required_status_checks": [{"context": name} for name in rules.checks],
            "strict_required_status_checks_policy": rules.must_be_current,
        }
        return [
            {"type": "deletion"},
            {"type": "pull_request", "parameters": reviews},
            {"type": "required_status_checks", "parameters": checks},
        ]

    def _members(self, visible, team_slug, **_):
        for hosted in visible:
            if hosted.teams.get(team_slug) is not None:
                return [{"login": name} for name in hosted.teams[team_slug]]
        return None

    def _check_runs(self, hosted, ref, **_):
        """The latest of each suite, and each workflow run is a suite of its own."""
        shared = ("id", "name", "head_sha", "status", "conclusion")
        output = {"output": {"title": None, "summary": None, "text": None}}
        app = {"app": {"slug": "github-actions"}}
        runs = [
            {key: job[key] for key in shared}
            | output
            | app
            | {"check_suite": {"id": job["run_id"]}}
            for job in reversed(hosted.jobs)
            if job["head_sha"] == ref
        ]
        return _page("check_runs", runs)

    def _statuses(self, hosted, ref, **_):
        # As on GitHub, a commit with no status at all is "pending".
        statuses = list(hosted.statuses.get(ref, {}).values())
        state = statuses[0]["state"] if statuses else "pending"
        return _page("statuses", statuses) | {"state": state}

    def _runs(self, hosted, head_sha, **_):
        return _page("workflow_runs", [run for run in hosted.runs if run["head_sha"] == head_sha])

    def _jobs(self, hosted, run_id, **_):
        jobs = [job for job in hosted.jobs if job["run_id"] == int(run_id)]
        return _page("jobs", jobs) if jobs else None

    def _job(self, hosted, job_id, **_):
        return next((job for job in hosted.jobs if job["id"] == int(job_id)), None)

    def _log(self, hosted, job_id, **_):
        return f"{self.log_store}/logs/{job_id}" if int(job_id) in hosted.logs else None

    def _of_organisation(self, visible, org, **_):
        return _listed(visible, f"{org}/") if org in self.organisations else None

    def _of_user(self, visible, username, **_):
        exists = any(name.startswith(f"{username}/") for name in self.repositories)
        return (
            _listed([one for one in visible if not one.private], f"{username}/") if exists else None
        )

    def _private(self, visible, **_):
        return _listed([one for one in visible if one.private], "")


def _listed(repositories, prefix):
    return [
        {"full_name": one.name, "private": one.private, "archived": one.archived}
        for one in repositories
        if one.name.startswith(prefix)
    ]
