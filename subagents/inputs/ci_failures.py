"""Finds why a workflow run or a commit failed: the step's log, and the code that it ran on."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from subagents.base.errors import GoferError
from subagents.base.text import count, shorten
from subagents.engine import Context, Engine
from subagents.forges.breakage import Breakage, breakage_of
from subagents.forges.facts import BranchCommit, CiJob, ForgeError
from subagents.forges.forge import Forge
from subagents.forges.job_logs import failing_part
from subagents.forges.pages import RunPage
from subagents.git.repository import Repository
from subagents.inputs.diffs.pull_requests import fetch_commit
from subagents.inputs.freshness import catch_up_for
from subagents.inputs.selection.names import repository_of
from subagents.mirrors.mirror import Mirror, RemoteCopy

_SHORT_SHA_LENGTH = 12


@dataclass(frozen=True)
class CiFailure:
    """The log of a failure in CI, and the commit that it ran on."""

    # What the reply calls the log, such as "step Run tests of job unit".
    name: str
    text: str
    repository: Repository
    # The commit that failed, if the repository has it.
    revision: str | None
    # This is set if the commit is on the default branch, and its own push failed.
    breakage: Breakage | None


async def failure_of_run(context: Context, page: RunPage) -> CiFailure:
    """Return the first failure of a workflow run. Raises GoferError if no job has failed."""
    repository = await repository_of(context, page.remote)
    forge = await context.engine.forges.of(repository)
    jobs = await forge.jobs_of_run(page)
    if not jobs:
        raise GoferError(
            f"That run started no job. Its page on {forge.name} says what is wrong with it."
        )
    failed = [job for job in jobs if job.has_failed]
    if not failed:
        raise GoferError(
            "No job of that run has failed: it passed, is still running or was cancelled."
        )
    name, log = await _read_failing_step(context, forge, failed)
    return await _locate_failure(context, repository, failed[0].sha, name, log)


async def failure_of_commit(context: Context, repository: Repository, sha: str) -> CiFailure:
    """Return a commit's first failed job, or else the short report of its failing checks.

    Raises GoferError if no check fails, or if there is nothing to explain the failure with.
    """
    forge = await context.engine.forges.of(repository)
    branch = None
    with suppress(ForgeError):  # `_find_breakage` meets the same error, and reports it.
        branch, _ = await _default_history(context, repository, sha)
    checks = await forge.checks(sha, branch)
    if not checks or not checks.failing:
        raise GoferError("That commit is no longer red. Press Refresh to see its checks now.")
    failed = [job for job in await forge.jobs_of_commit(sha, branch) if job.has_failed]
    if failed:
        name, log = await _read_failing_step(context, forge, failed)
        return await _locate_failure(context, repository, sha, name, log)
    names = shorten(", ".join(checks.failing), 150)
    report = checks.reports or f"{names} failed."
    failure = await _locate_failure(context, repository, sha, f"the report of {names}", report)
    # Without a report, the commits since the last green one are all that could explain the failure.
    has_last_green = failure.breakage and failure.breakage.last_green
    if not checks.reports and not has_last_green:
        raise GoferError(
            f"{names} failed, and {forge.name} has no log of it. Give the log to /explain."
        )
    context.span.notice(
        f"{forge.name} has no log of this check, so only its short report was read."
    )
    return failure


async def failing_log(context: Context, forge: Forge, sha: str) -> tuple[str, str] | None:
    """Return the name and the log of a commit's first failed job, or None if it has no such job.

    A log that cannot be read gives None too, and a notice.
    """
    try:
        failed = [job for job in await forge.jobs_of_commit(sha) if job.has_failed]
        return await _read_failing_step(context, forge, failed) if failed else None
    except GoferError as error:
        context.span.notice(f"No log of a failed job was read. {error}")
        return None


async def default_branch(engine: Engine, repository: Repository) -> str | None:
    """Return the name that the forge has for the default branch, which is without `origin/`."""
    current = await engine.mirrors.current(repository)
    name = (await engine.branches.read(current)).default
    if name is None or isinstance(repository, Mirror):
        return name
    return name.removeprefix("origin/")


async def _read_failing_step(
    context: Context, forge: Forge, failed: list[CiJob]
) -> tuple[str, str]:
    """Return the name and the log of the first job's failing step. A notice names other jobs."""
    job, *others = failed
    try:
        log = await forge.job_log(job)
    except ForgeError as error:
        if error.status == 404:
            raise GoferError(f"{forge.name} has no log of job {job.name}. Run it again.") from None
        raise
    if others:
        names = shorten(", ".join(other.name for other in others), 150)
        context.span.notice(f"{count(len(others), 'other job')} failed too: {names}.")
    step, started, completed = job.step or (None, None, None)
    name = f"step “{step}” of job “{job.name}”" if step else f"job “{job.name}”"
    return name, await asyncio.to_thread(failing_part, log, started, completed)


async def _locate_failure(
    context: Context, repository: Repository, sha: str, name: str, text: str
) -> CiFailure:
    """Return the failure with its commit, which is fetched if the repository lacks it."""
    repository = await catch_up_for(context, repository, sha)
    revision = await repository.find_commit(sha)
    if not revision and isinstance(repository, RemoteCopy):
        revision = await fetch_commit(repository, sha)
    if revision:
        revision = revision[:_SHORT_SHA_LENGTH]
    else:
        context.span.notice(f"{repository.name} lacks commit {sha[:7]}, so lines may differ.")
    breakage = await _find_breakage(context, repository, sha)
    return CiFailure(name, text, repository, revision, breakage)


async def _find_breakage(context: Context, repository: Repository, sha: str) -> Breakage | None:
    """Return the commits that may have broken the default branch, if `sha` fails on it."""
    forge = await context.engine.forges.of(repository)
    try:
        branch, history = await _default_history(context, repository, sha)
        checks = await forge.checks(sha, branch) if history else None
        # A nightly run can fail on a commit that broke nothing.
        if not checks or not checks.failing:
            return None
        return await breakage_of(forge, history, branch)
    except ForgeError as error:
        context.span.notice(f"The commits before the failing one were not read. {error}")
        return None


async def _default_history(
    context: Context, repository: Repository, sha: str
) -> tuple[str | None, list[BranchCommit]]:
    """Return the default branch and its commits from `sha` back.

    Return `(None, [])` if `sha` is not among the commits that the forge lists for that branch.
    """
    forge = await context.engine.forges.of(repository)
    branch = await default_branch(context.engine, repository)
    history = await forge.history(branch) if branch else []
    for index, commit in enumerate(history):
        if commit.sha == sha:
            return branch, history[index:]
    return None, []
