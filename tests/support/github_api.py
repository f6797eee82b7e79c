"""The loopback GitHub's data and replies. `check_github_api` holds them to the published API."""

import itertools
import re
from dataclasses import dataclass, field

from tests.support.repos import Repo

_ids = itertools.count(1000)
STEP_START, STEP_END = "2030-01-01T10:00:05Z", "2030-01-01T10:00:09Z"


@dataclass
class Hosted:
    name: str
    repo: Repo
    private: bool
    archived: bool = False
    pulls: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    statuses: dict = field(default_factory=dict)
    logs: dict = field(default_factory=dict)

    def pull(self, number, head, base="main", *, draft=False, fork=False):
        sha = self.repo.git("rev-parse", head)
        self.repo.git("update-ref", f"refs/pull/{number}/head", sha)
        pull = {
            "number": number,
            "state": "open",
            "draft": draft,
            "head": {"ref": head, "sha": sha, "repo": {"id": 2 if fork else 1}},
            "base": {"ref": base, "sha": self.repo.git("rev-parse", base), "repo": {"id": 1}},
        }
        self.pulls.insert(0, pull)
        return pull

    def run(self, revision, jobs, log=""):
        """A workflow run, with a conclusion (None while it runs) for each job. Gives its id."""
        run_id, sha = next(_ids), self.repo.git("rev-parse", revision)
        worst = next(one for one in (None, "failure", *jobs.values()) if one in jobs.values())
        run = {"id": run_id, "name": "CI", "workflow_id": 1, "event": "push", "head_sha": sha}
        self.runs.insert(0, run | _outcome(worst))
        for name, conclusion in jobs.items():
            times = {"started_at": STEP_START, "completed_at": STEP_END}
            steps = [
                {"name": "Set up job", "number": 1, **_outcome("success")},
                {"name": "Run tests", "number": 2, **_outcome(conclusion), **times},
            ]
            job = {"id": next(_ids), "run_id": run_id, "name": name, "head_sha": sha}
            self.jobs.append(job | _outcome(conclusion) | {"steps": steps})
            self.logs[job["id"]] = log.encode()
        return run_id

    def status(self, revision, context, state, description=None):
        status = {"context": context, "state": state, "description": description}
        self.statuses.setdefault(self.repo.git("rev-parse", revision), []).append(status)


def _outcome(conclusion):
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
            "/pulls": self._pulls,
            "/pulls/{pull_number}": self._pull,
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
            "/users/{username}/repos": self._of_user,
            "/user/repos": self._private,
        }

    @property
    def logs(self):
        return {id: log for one in self.repositories.values() for id, log in one.logs.items()}

    def route(self, path):
        for template in self.routes:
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

    def _pulls(self, hosted, state="open", **_):
        return [pull for pull in hosted.pulls if pull["state"] == state]

    def _pull(self, hosted, pull_number, **_):
        return next((pull for pull in hosted.pulls if pull["number"] == int(pull_number)), None)

    def _check_runs(self, hosted, ref, **_):
        latest = {job["name"]: job for job in hosted.jobs if job["head_sha"] == ref}
        shared = ("id", "name", "head_sha", "status", "conclusion")
        output = {"output": {"title": None, "summary": None, "text": None}}
        return _page(
            "check_runs", [{k: job[k] for k in shared} | output for job in latest.values()]
        )

    def _statuses(self, hosted, ref, **_):
        # As on GitHub, a commit with no status at all is "pending".
        statuses = list(hosted.statuses.get(ref, ()))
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
