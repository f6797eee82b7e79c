"""Pipelines, and their three kinds of job: a runner's, a bridge and an external status."""

from dataclasses import dataclass, field, replace

from tests.support.gitlab.people import user_json
from tests.support.gitlab.records import new_id, now
from tests.support.gitlab.traces import trace

_FINISHED = ("success", "failed", "canceled", "skipped")
_STARTED = ("running", "success", "failed", "canceled")


@dataclass(eq=False)
class Job:
    pipeline: "Pipeline"
    name: str
    # The job's status once the stages before it have let it start.
    outcome: str
    stage: str = "test"
    # A manual job blocks the later stages unless it may fail.
    allow_failure: bool = False
    log: str = ""
    has_timestamps: bool = False
    failure_reason: str = "script_failure"
    # "build", "bridge" or "external".
    kind: str = "build"
    downstream: "Pipeline | None" = None
    depends_on_downstream: bool = False
    author: str = "author"
    description: str | None = None
    target_url: str | None = None
    is_retried: bool = False
    id: int = field(default_factory=new_id)
    created_at: str = field(default_factory=now)

    @property
    def url(self):
        return f"{self.pipeline.project.url}/-/jobs/{self.id}"

    @property
    def status(self):
        if self.kind == "external" or self.is_retried:
            return self.outcome
        earlier = combined_status(self.pipeline.jobs_before(self.stage))
        if earlier in ("failed", "canceled"):
            return "skipped"
        if earlier not in ("success", "skipped"):
            return "created"
        if not self.depends_on_downstream:
            return self.outcome
        if self.downstream.status not in _FINISHED:
            return "running"
        return "success" if self.downstream.status == "success" else "failed"

    def retry(self, outcome="pending", log=""):
        """Return the new job that takes this one's place. The old one keeps its id and log."""
        again = replace(self, outcome=outcome, log=log, id=new_id(), created_at=now())
        self.is_retried = True
        self.pipeline.jobs.append(again)
        return again

    def trace(self):
        if self.status not in _STARTED:
            return b""
        return trace(self.log, self.status, self.has_timestamps)

    def json(self):
        job = self._shared_json() | {
            "stage": self.stage,
            "pipeline": self.pipeline.json(),
            "web_url": self.url,
        }
        if self.status == "failed":
            job["failure_reason"] = self.failure_reason
        if self.kind == "bridge":
            has_started = self.downstream and self.status in _STARTED
            job["downstream_pipeline"] = self.downstream.json() if has_started else None
        return job

    def commit_status_json(self):
        """Nothing here says which kind of job this is."""
        return self._shared_json() | {
            "sha": self.pipeline.sha,
            "pipeline_id": self.pipeline.id,
            "description": self.description,
            "target_url": self.target_url,
            "author": user_json(self.author),
        }

    def _shared_json(self):
        return {
            "id": self.id,
            "name": self.name,
            "status": self.status,
            "ref": self.pipeline.ref,
            "allow_failure": self.allow_failure,
            "created_at": self.created_at,
            "started_at": self.created_at if self.status in _STARTED else None,
            "finished_at": self.created_at if self.status in _FINISHED else None,
        }


class Pipeline:
    def __init__(self, project, sha, ref, source, merge_request=None, yaml_errors=None):
        self.project = project
        self.id = new_id()
        self.iid = len(project.pipelines) + 1
        self.sha = sha
        self.ref = ref
        self.source = source
        self.merge_request = merge_request
        # This differs from `sha` in a pipeline of merged results. No reply has it.
        self.source_sha = merge_request.sha if merge_request else sha
        self.yaml_errors = yaml_errors
        self.jobs = []
        self.created_at = now()
        project.pipelines.append(self)

    @property
    def url(self):
        return f"{self.project.url}/-/pipelines/{self.id}"

    @property
    def is_child(self):
        return self.source == "parent_pipeline"

    @property
    def latest_jobs(self):
        return [job for job in self.jobs if not job.is_retried]

    @property
    def status(self):
        if self.yaml_errors:
            return "failed"
        return combined_status(self.latest_jobs)

    def add_job(self, name, outcome, **options):
        """Add a job with any of `Job`'s fields. Stages run in the order of their first jobs."""
        job = Job(self, name, outcome, **options)
        self.jobs.append(job)
        return job

    def add_jobs(self, jobs, log=""):
        for name, outcome in jobs.items():
            self.add_job(name, outcome, log=log)

    def job(self, name):
        [job] = [one for one in self.latest_jobs if one.name == name]
        return job

    def trigger(self, name, jobs, log="", *, project=None, depend=False, **options):
        """Add a bridge and return its pipeline, which is a child unless it is another project's.

        Without `depend`, which is `strategy: depend`, the bridge succeeds whatever follows.
        """
        if project is None:
            downstream = Pipeline(self.project, self.sha, self.ref, "parent_pipeline")
        else:
            downstream = Pipeline(
                project, project.repo.git("rev-parse", "main"), "main", "pipeline"
            )
        downstream.add_jobs(jobs, log)
        bridge = {"kind": "bridge", "downstream": downstream, "depends_on_downstream": depend}
        self.add_job(name, "success", failure_reason="unknown_failure", **bridge, **options)
        return downstream

    def finish(self, outcome, log=""):
        """End the jobs that are under way."""
        under_way = [job for job in self.latest_jobs if job.status in ("pending", "running")]
        for job in under_way:
            if job.kind == "build":
                job.outcome = outcome
                job.log = log

    def retry(self):
        """Run the failed and canceled jobs again, but no bridge and nothing downstream."""
        failed = [job for job in self.latest_jobs if job.status in ("failed", "canceled")]
        for job in failed:
            if job.kind == "build":
                job.retry()

    def jobs_before(self, stage):
        stages = list(dict.fromkeys(job.stage for job in self.jobs if job.kind != "external"))
        earlier = stages[: stages.index(stage)]
        return [job for job in self.latest_jobs if job.stage in earlier]

    def json(self):
        return {
            "id": self.id,
            "iid": self.iid,
            "project_id": self.project.id,
            "sha": self.sha,
            "ref": self.ref,
            "status": self.status,
            "source": self.source,
            "created_at": self.created_at,
            "updated_at": max((job.created_at for job in self.jobs), default=self.created_at),
            "web_url": self.url,
        }

    def whole_json(self):
        return self.json() | {"tag": False, "yaml_errors": self.yaml_errors}


def combined_status(jobs):
    """Return the status of several jobs together. A failure shows only once nothing runs."""
    statuses = set()
    has_warnings = False
    for job in jobs:
        status = job.status
        if job.allow_failure and status in ("failed", "canceled"):
            has_warnings = True
        elif not (job.allow_failure and status == "manual"):
            statuses.add(status)
    if statuses <= {"skipped"} and not has_warnings:
        return "skipped"
    if statuses <= {"success", "skipped"}:
        return "success"
    if statuses == {"created"}:
        return "created"
    if statuses <= {"canceled", "success", "skipped"}:
        return "canceled"
    if statuses <= {"pending", "created", "skipped"}:
        return "pending"
    if statuses & {"running", "pending"}:
        return "running"
    for waiting in ("waiting_for_resource", "manual", "scheduled", "preparing"):
        if waiting in statuses:
            return waiting
    return "running" if "created" in statuses else "failed"
