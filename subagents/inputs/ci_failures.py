"""Why a workflow run or a commit is red: the failing step's log, and the code that it ran on."""

import asyncio
from dataclasses import dataclass
from typing import Any

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count, shorten
from subagents.engine import Context
from subagents.forges.github.api import GitHubError, api_path
from subagents.forges.github.checks import FAILURES, read_checks, workflow_runs
from subagents.forges.github.job_logs import failing_part
from subagents.forges.github.pages import RunPage
from subagents.forges.hosts import is_on_github
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.inputs.diffs.pull_requests import fetch_commit
from subagents.inputs.selection.names import repository_of
from subagents.mirrors.mirror import Mirror

_SHORT = 12


@dataclass(frozen=True)
class Failure:
    # For the reply: "step Run tests of job unit".
    name: str
    text: str
    repository: Repository
    # The commit that failed, if the repository has it.
    revision: str | None


@dataclass(frozen=True)
class _Job:
    id: int
    name: str
    sha: str
    has_failed: bool
    # The first step that failed, with its start and end.
    step: tuple[str, str | None, str | None] | None


async def failure_of_run(context: Context, page: RunPage) -> Failure:
    repository = await repository_of(context, page.remote)
    if not is_on_github(page.remote, context.settings):
        raise UsageError("That host is not the one in GITHUB_API_URL. Give the log as a file.")
    client, path = await context.engine.github.client(), api_path(page.remote)
    if page.job:
        jobs = [await client.one(f"{path}/actions/jobs/{page.job}", _read_job)]
    else:
        attempt = f"/attempts/{page.attempt}" if page.attempt else ""
        jobs = await client.many(f"{path}/actions/runs/{page.run}{attempt}/jobs", _read_job, "jobs")
    if not (failed := [job for job in jobs if job.has_failed]):
        raise GoferError(
            "No job of that run has failed: it passed, is still running or was cancelled."
            if jobs
            else "That run started no job. Its page on GitHub says what is wrong with the workflow."
        )
    return await _failure_of_job(context, repository, page.remote, failed)


async def failure_of_commit(context: Context, repository: Repository, sha: str) -> Failure:
    remote, client = await repository.remote(), await context.engine.github.client()
    if not remote or not is_on_github(remote, context.settings):
        raise UsageError(f"{repository.name} is not on the GitHub in GITHUB_API_URL.")
    checks = await read_checks(client, remote, sha)
    if not checks or not checks.failing:
        raise GoferError("That commit is no longer red. Press Refresh to see its checks now.")
    # A job fails before its run ends, so unfinished runs count too.
    failed = [
        job
        for run in await workflow_runs(client, remote, sha)
        if run["conclusion"] in (*FAILURES, "cancelled", None)
        for job in await client.many(
            f"{api_path(remote)}/actions/runs/{run['id']}/jobs", _read_job, "jobs"
        )
        if job.has_failed
    ]
    if failed:
        return await _failure_of_job(context, repository, remote, failed)
    names = shorten(", ".join(checks.failing), 150)
    if not checks.reports:
        raise GoferError(f"{names} failed, and GitHub has no log of it. Give the log to /explain.")
    context.span.notice("GitHub has no log of this check, so only its short report was read.")
    return Failure(f"the report of {names}", checks.reports, repository, sha[:_SHORT])


async def _failure_of_job(
    context: Context, repository: Repository, remote: Remote, failed: list[_Job]
) -> Failure:
    job, *others = failed
    client = await context.engine.github.client()
    try:
        log = await client.log(f"{api_path(remote)}/actions/jobs/{job.id}/logs")
    except GitHubError as error:
        if error.status == 404:
            raise GoferError(f"GitHub has no log of job {job.name}. Run it again.") from None
        raise
    step, started, completed = job.step or (None, None, None)
    text = await asyncio.to_thread(failing_part, log, started, completed)
    if others:
        names = shorten(", ".join(other.name for other in others), 150)
        context.span.notice(f"{count(len(others), 'other job')} failed too: {names}.")
    revision = await repository.find_commit(job.sha)
    if not revision and isinstance(repository, Mirror):
        revision = await fetch_commit(repository, job.sha)
    if not revision:
        context.span.notice(f"{repository.name} lacks commit {job.sha[:7]}, so lines may differ.")
    name = f"step “{step}” of job “{job.name}”" if step else f"job “{job.name}”"
    return Failure(name, text, repository, revision and revision[:_SHORT])


def _read_job(job: dict[str, Any]) -> _Job:
    steps = (step for step in job.get("steps") or () if step["conclusion"] in FAILURES)
    step = next(((s["name"], s.get("started_at"), s.get("completed_at")) for s in steps), None)
    return _Job(int(job["id"]), job["name"], job["head_sha"], job["conclusion"] in FAILURES, step)
