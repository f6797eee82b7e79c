"""Stand-ins for the Actions API of the versions of Gitea and Forgejo that cannot be run here.

The replies follow each version's source and API description. No real server has confirmed them.
"""

import re
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import TestServer

SHA = "5" * 40
_REPOSITORY = "/api/v1/repos/acme/api"
_DESCRIPTIONS = {
    "success": "Successful in 3s",
    "failure": "Failing after 3s",
    "cancelled": "Has been cancelled",
    "skipped": "Has been skipped",
    "running": "Has started running",
    "waiting": "Waiting to run",
    "blocked": "Blocked by required conditions",
}
_DESCRIPTIONS_FROM_1_27 = {
    "cancelled": "Canceled after 3s",
    "skipped": "Skipped",
    "running": "In progress",
}
_GITEA_STATUSES = {"waiting": "queued", "blocked": "waiting", "running": "in_progress"}
_WORST_FIRST = ("running", "waiting", "failure", "cancelled", "blocked", "success", "skipped")


@dataclass(frozen=True)
class Job:
    id: int
    position: int
    name: str
    status: str


@dataclass(frozen=True)
class Run:
    id: int
    number: int
    jobs: list[Job]
    ref: str

    @property
    def status(self):
        return min((job.status for job in self.jobs), key=_WORST_FIRST.index)

    @property
    def short_ref(self):
        return self.ref.split("/", 2)[2]


class StandIn:
    """The repository acme/api on a server such as `gitea 1.26` or `forgejo 15`."""

    def __init__(self, version):
        self.version = version
        self.url = None
        self.runs = []
        self.other_statuses = []
        self.reruns = []
        self.may_rerun = True
        self.descriptions = dict(_DESCRIPTIONS)
        if version == "gitea 1.27":
            self.descriptions |= _DESCRIPTIONS_FROM_1_27
        self._is_gitea = version.startswith("gitea")

    def add_run(self, jobs, *, id=70, ref="refs/heads/main"):
        """Add a push's run with the next number. `jobs` has the status of each job by its name."""
        made = [
            Job(id * 10 + position, position, name, status)
            for position, (name, status) in enumerate(jobs.items())
        ]
        self.runs.append(Run(id, len(self.runs) + 1, made, ref))
        return self.runs[-1]

    def link(self, run, job=None):
        """Return the relative address of a run, or of one of its jobs."""
        link = f"/acme/api/actions/runs/{run.id if self._is_gitea else run.number}"
        if job:
            link += f"/jobs/{job.id if self._is_gitea else job.position}"
        return link

    async def answer(self, request):
        path = request.path.removeprefix(_REPOSITORY)
        rerun = re.fullmatch(r"/actions/runs/(\d+)/rerun-failed-jobs", path)
        if rerun and self._is_gitea and request.method == "POST":
            if not self.may_rerun:
                return web.json_response({"message": "Forbidden"}, status=403)
            self.reruns.append(int(rerun[1]))
            return web.Response(status=201)
        reply = self._replies(request.query).get(path)
        if reply is None:
            return web.json_response({"message": "The target couldn't be found."}, status=404)
        return web.Response(text=reply) if isinstance(reply, str) else web.json_response(reply)

    def _replies(self, query):
        """Return everything that can be read, by its path."""
        statuses = [self._status(run, job) for run in self.runs for job in run.jobs]
        replies = {
            "/api/v1/settings/api": {"max_response_items": 50},
            "": {"has_actions": True},
            f"/commits/{SHA}/status": {"statuses": statuses + self.other_statuses},
        }
        if self.version == "forgejo 11":
            return replies
        listed = self.runs[::-1]
        if "run_number" in query and not self._is_gitea:
            listed = [run for run in listed if run.number == int(query["run_number"])]
        replies["/actions/runs"] = {"workflow_runs": list(map(self._run, listed))}
        for run in self.runs:
            replies[f"/actions/runs/{run.id}"] = self._run(run)
            if self.version != "forgejo 15":
                replies |= self._replies_about_jobs(run)
        return replies

    def _replies_about_jobs(self, run):
        path = f"/actions/runs/{run.id}"
        replies = {f"/actions/jobs/{job.id}/logs": f"The log of {job.name}." for job in run.jobs}
        if not self._is_gitea:
            replies[f"{path}/jobs"] = [
                {"id": job.id, "run_id": run.id, "name": job.name, "status": job.status}
                for job in run.jobs
            ]
            return replies
        jobs = [self._gitea_job(run, job) for job in run.jobs]
        replies |= {f"/actions/jobs/{job['id']}": job for job in jobs}
        replies[f"{path}/jobs"] = {"jobs": jobs}
        if self.version == "gitea 1.27":
            earlier = jobs[0] | {"id": 1, "name": "first attempt", "conclusion": "failure"}
            replies[f"{path}/attempts/1/jobs"] = {"jobs": [earlier]}
        return replies

    def _status(self, run, job):
        states = {
            "success": "success",
            "failure": "failure",
            "cancelled": "failure",
            "skipped": "skipped" if self._is_gitea else "success",
        }
        return {
            "context": f"CI / {job.name} (push)",
            "status": states.get(job.status, "pending"),
            "description": self.descriptions[job.status],
            "target_url": self.link(run, job),
        }

    def _run(self, run):
        shared = {"id": run.id, "event": "push", "html_url": self.url + self.link(run)}
        if not self._is_gitea:
            return shared | {
                "index_in_repo": run.number,
                "workflow_id": "ci.yml",
                "commit_sha": SHA,
                "prettyref": run.short_ref,
                "trigger_event": "push",
                "need_approval": run.status == "blocked",
                "status": run.status,
            }
        if run.ref.startswith("refs/heads/"):
            shared["head_branch"] = run.short_ref
        own = {"run_number": run.number, "path": f"ci.yml@{run.ref}", "head_sha": SHA}
        return shared | own | _gitea_outcome(run.status)

    def _gitea_job(self, run, job):
        outcome = _gitea_outcome(job.status)
        return outcome | {
            "id": job.id,
            "run_id": run.id,
            "name": job.name,
            "head_sha": SHA,
            "html_url": self.url + self.link(run, job),
            "steps": [{"name": "Check out", "conclusion": "success"}, {"name": "Test"} | outcome],
        }


def _gitea_outcome(status):
    if status in _GITEA_STATUSES:
        return {"status": _GITEA_STATUSES[status]}
    return {"status": "completed", "conclusion": status}


@asynccontextmanager
async def running_stand_in(version):
    stand_in = StandIn(version)
    application = web.Application()
    application.router.add_route("*", "/{path:.*}", stand_in.answer)
    async with TestServer(application, host="127.0.0.1") as server:
        stand_in.url = f"http://127.0.0.1:{server.port}"
        yield stand_in
