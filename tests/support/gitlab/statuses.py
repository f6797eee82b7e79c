"""Commit statuses. GitLab stores each as a job of a pipeline, whose status it then affects."""

from tests.support.gitlab.errors import Refused, forbidden, not_found, require
from tests.support.gitlab.pipelines import Pipeline
from tests.support.gitlab.repository import require_commit

_STATES = ("pending", "running", "success", "failed", "canceled", "skipped")
_MAX_LENGTH = 255
# The event that each state sends to a status under way, and the states that refuse that event.
_REFUSED_CHANGES = {
    "pending": ("enqueue", ("pending", "running")),
    "running": ("run", ("running",)),
    "skipped": ("skip", ("running",)),
}


def pipelines_of_commit(project, sha):
    """Return the pipelines that count for a commit, newest first. Child pipelines do not."""
    return [one for one in reversed(project.pipelines) if one.sha == sha and not one.is_child]


def post_status(project, who, revision, fields):
    """Add a status to the commit's newest matching pipeline, or to a new external one."""
    require(fields, "state")
    if fields["state"] not in _STATES:
        raise Refused(400, error="state does not have a valid value")
    pipeline = _find_or_create_pipeline(project, require_commit(project.repo, revision), fields)
    if not project.may_run_pipelines(who, pipeline.ref):
        raise forbidden()
    name = fields.get("name") or fields.get("context") or "default"
    namesakes = [job for job in pipeline.latest_jobs if job.name == name]
    _check_fields(fields, namesakes)
    status = _status_under_way(namesakes, who)
    if status:
        _check_change(status.outcome, fields["state"])
        status.outcome = fields["state"]
    else:
        for job in namesakes:
            job.is_retried = True
        external = {"kind": "external", "stage": "external", "author": who}
        status = pipeline.add_job(name, fields["state"], **external)
    status.description = fields.get("description", status.description)
    status.target_url = fields.get("target_url", status.target_url)
    return status


def _find_or_create_pipeline(project, sha, fields):
    ref = fields.get("ref")
    pipeline_id = fields.get("pipeline_id")
    for pipeline in pipelines_of_commit(project, sha):
        if ref in (None, pipeline.ref) and int(pipeline_id or pipeline.id) == pipeline.id:
            return pipeline
    branches = project.repo.git("branch", "--format=%(refname:short)", "--contains", sha).split()
    if not ref and not branches:
        raise not_found("References for commit")
    if pipeline_id:
        raise not_found("Pipeline for pipeline_id, sha and ref")
    return Pipeline(project, sha, ref or branches[0], "external")


def _check_fields(fields, namesakes):
    errors = {}
    for name in ("name", "description", "target_url"):
        if len(fields.get(name) or "") > _MAX_LENGTH:
            errors[name] = [f"is too long (maximum is {_MAX_LENGTH} characters)"]
    link = fields.get("target_url")
    if link is not None and not link.startswith(("http://", "https://")):
        errors["target_url"] = ["is blocked: Only allowed schemes are http, https"]
    if any(job.kind != "external" for job in namesakes):
        errors["name"] = ["has already been taken"]
    if errors:
        raise Refused(400, message=errors)


def _status_under_way(namesakes, who):
    for job in namesakes:
        if job.author == who and job.outcome in ("pending", "running"):
            return job
    return None


def _check_change(old, new):
    event, refusing_states = _REFUSED_CHANGES.get(new, (None, ()))
    if old in refusing_states:
        reason = f'Status cannot transition via "{event}"'
        message = f"Cannot transition status via :{event} from :{old} (Reason(s): {reason})"
        raise Refused(400, message=message)
