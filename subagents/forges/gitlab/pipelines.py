"""A commit's pipelines on GitLab, with their jobs, child pipelines and external statuses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from subagents.base.concurrency import together
from subagents.forges.client import Json, unless_refused
from subagents.forges.facts import CheckState, CiJob, CommitCheck, CommitStatus
from subagents.forges.gitlab.project import Project

# Any other status is one of the many ways in which a job is about to run, or runs.
_STATES: dict[str, CheckState | None] = {
    "success": "passing",
    "failed": "failing",
    "canceled": "cancelled",
    "canceling": "cancelled",
    "manual": "waiting",
    "skipped": None,
}
# An external pipeline only holds statuses that other programs have set.
_EVENTS = {"push": "push", "merge_request_event": "pull_request", "external": None}


@dataclass(frozen=True, kw_only=True)
class CiPipeline:
    """A pipeline. That of a fork's merge request may belong to the fork's project."""

    id: int
    project_id: int
    sha: str
    ref: str
    status: str
    source: str
    # What started it, as `CommitCheck` names that.
    event: str | None

    @property
    def path(self) -> str:
        return f"/projects/{self.project_id}/pipelines/{self.id}"

    def check(self, name: str, state: CheckState | None, report: str = "") -> CommitCheck:
        return CommitCheck(name, state, report, event=self.event, ref=self.ref)


@dataclass(frozen=True)
class PipelineJob(CiJob):
    """A job, with the project that has its log."""

    project_id: int


@dataclass(frozen=True)
class JobResult:
    """The check for one part of a pipeline. Only a job that runs a script has a `job`."""

    id: int
    check: CommitCheck
    job: PipelineJob | None = None


async def results_of_commit(project: Project, sha: str) -> list[JobResult]:
    """Return the jobs and external statuses of a commit's newest pipeline for each ref and cause.

    If a merge request is at that commit, its own pipeline replaces older jobs of the same names.
    """
    listed, head = await together(
        project.client.get_all(f"{project.path}/pipelines?sha={sha}", read_pipeline),
        _head_pipeline(project, sha),
    )
    newest = {(each.ref, each.source): each for each in sorted(listed, key=lambda each: each.id)}
    if head and head.source in ("schedule", "external"):
        head = None
    pipelines = [each for each in newest.values() if not head or each.id != head.id]
    results_per_pipeline = await together(*(_with_statuses(project, each) for each in pipelines))
    if head is None:
        return [result for results in results_per_pipeline for result in results]

    # One that a person started with a button counts for the merge request, but not for its branch.
    counted = head if head.event == "push" else replace(head, event="pull_request")
    combined = await _with_statuses(project, counted)
    names = {result.check.name for result in combined}
    for pipeline, results in zip(pipelines, results_per_pipeline, strict=True):
        for result in results:
            is_replaced = pipeline.id < head.id and result.check.name in names
            combined.append(replace(result, check=replace(result.check, is_replaced=is_replaced)))
    return combined


async def results_of(project: Project, pipeline: CiPipeline, prefix: str = "") -> list[JobResult]:
    """Return the latest try of each job, in a pipeline and in its children."""
    jobs, triggers = await together(
        project.client.get_all(f"{pipeline.path}/jobs", dict),
        project.client.get_all(f"{pipeline.path}/bridges", dict),
    )
    jobs.sort(key=lambda job: job["id"])
    results = [_result_of_job(job, pipeline, prefix) for job in jobs]
    for trigger in triggers:
        trigger_result = replace(_result_of_job(trigger, pipeline, prefix), job=None)
        results.append(trigger_result)
        child = trigger.get("downstream_pipeline")
        # A trigger passes as soon as it has started its child, unless it is set to wait. Another
        # project's pipeline is about other code, so there only the trigger's own result counts.
        if child and child["project_id"] == pipeline.project_id and not trigger["allow_failure"]:
            started = replace(pipeline, id=child["id"], status=child["status"])
            child_prefix = f"{trigger_result.check.name} / "
            in_child = await results_of(project, started, child_prefix)
            results += _with_pipeline_result(started, in_child, f"{child_prefix}pipeline")
    return results


async def set_status(project: Project, sha: str, status: CommitStatus) -> str | None:
    """Add a status to the pipeline that a merge request at `sha` goes by, or return why not.

    On its own, GitLab may make a new pipeline for the status, which would pass for the real one.
    """
    fields: Json = {
        "name": status.name,
        "state": "success" if status.state == "success" else "failed",
        "description": status.description,
        "target_url": status.url,
    }
    head, project_fields = await together(
        _head_pipeline(project, sha), project.client.get_one(project.path, dict)
    )
    if head and head.project_id != project_fields["id"]:
        return "the pipeline ran in the fork"
    has_run = head is not None and head.status != "skipped"
    if project_fields.get("only_allow_merge_if_pipeline_succeeds") and not has_run:
        return "it would pass for the pipeline that a merge needs, which has not run"
    if head:
        sha = head.sha
        fields |= {"pipeline_id": head.id, "ref": head.ref}
    await project.client.submit(f"{project.path}/statuses/{sha}", fields)
    return None


def read_pipeline(pipeline: Json) -> CiPipeline:
    return CiPipeline(
        id=int(pipeline["id"]),
        project_id=int(pipeline["project_id"]),
        sha=pipeline["sha"],
        ref=pipeline["ref"],
        status=pipeline["status"],
        source=pipeline["source"],
        event=_EVENTS.get(pipeline["source"], pipeline["source"]),
    )


def read_job(job: Json) -> PipelineJob:
    """Convert the API's JSON for a job. Its failure counts here even if it is allowed."""
    pipeline = job["pipeline"]
    return PipelineJob(
        id=int(job["id"]),
        run=int(pipeline["id"]),
        name=job["name"],
        sha=pipeline["sha"],
        has_failed=job["status"] == "failed",
        step=None,
        project_id=int(pipeline["project_id"]),
    )


async def _head_pipeline(project: Project, sha: str) -> CiPipeline | None:
    """Return the pipeline of the open merge request whose last commit is `sha`, if there is one.

    It may have run in a fork, or on a trial merge, and is then not among the commit's own.
    """
    for listed in await unless_refused(project.merge_requests_with(sha)) or ():
        if listed["state"] != "opened" or listed["sha"] != sha:
            continue
        head = (await project.merge_request(listed["iid"])).get("head_pipeline")
        # After a push that started none, GitLab may still show the pipeline of an older commit.
        if head and (head["sha"] == sha or await _is_trial_merge_of(project, head, sha)):
            return read_pipeline(head)
    return None


async def _is_trial_merge_of(project: Project, pipeline: Json, sha: str) -> bool:
    if not pipeline["ref"].endswith(("/merge", "/train")):
        return False
    path = f"{project.path}/repository/commits/{pipeline['sha']}"
    return await project.client.get_one(path, lambda commit: sha in commit["parent_ids"])


async def _with_statuses(project: Project, pipeline: CiPipeline) -> list[JobResult]:
    """Return the jobs of one pipeline, and the statuses that were added to it."""
    path = f"/projects/{pipeline.project_id}/repository/commits/{pipeline.sha}/statuses"
    results, statuses = await together(
        # A private fork may keep its jobs to itself.
        unless_refused(results_of(project, pipeline)),
        unless_refused(project.client.get_all(f"{path}?pipeline_id={pipeline.id}", dict)),
    )
    results = results or []
    job_ids = {result.id for result in results}
    for status in statuses or ():
        is_in_pipeline = status.get("pipeline_id", pipeline.id) == pipeline.id
        if is_in_pipeline and status["id"] not in job_ids:
            state = _state_of(status, pipeline)
            # GitLab picks a status's pipeline, so what started that says nothing about it.
            check = CommitCheck(status["name"], state, status.get("description") or "")
            results.append(JobResult(status["id"], check))
    return _with_pipeline_result(pipeline, results, "pipeline")


def _with_pipeline_result(
    pipeline: CiPipeline, results: Sequence[JobResult], name: str
) -> list[JobResult]:
    """Add a check for the pipeline itself if no job accounts for its status, as with bad YAML."""
    state = _STATES.get(pipeline.status, "running")
    states = {result.check.state for result in results}
    is_accounted_for = state in states or (state == "passing" and bool(results))
    if state is None or is_accounted_for or (state == "running" and "failing" in states):
        return list(results)
    report = "The pipeline itself failed. Its page says why." if state == "failing" else ""
    return [*results, JobResult(0, pipeline.check(name, state, report))]


def _result_of_job(job: Json, pipeline: CiPipeline, prefix: str) -> JobResult:
    name = prefix + job["name"]
    state = _state_of(job, pipeline)
    reason = (job.get("failure_reason") or "").replace("_", " ")
    with_log = replace(read_job(job), name=name, sha=pipeline.sha, has_failed=state == "failing")
    return JobResult(job["id"], pipeline.check(name, state, reason), with_log)


def _state_of(job: Json, pipeline: CiPipeline) -> CheckState | None:
    """Return what a job says about its commit. One that may fail can only say that it passed."""
    status = job["status"]
    state = _STATES.get(status, "running")
    if job.get("allow_failure") and state != "passing":
        return None
    if status == "created" and pipeline.status == "manual":
        return "waiting"  # It comes after a manual job.
    return state
