"""The poll that starts a job for each settled push, and for each comment to Gofer."""

import hashlib
import logging
from collections import defaultdict
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from subagents.automation.comments import CommentReader
from subagents.automation.see_through.job import pulls_being_seen_through
from subagents.automation.tasks import FORGE_TASK, TASK_JSON
from subagents.base.errors import GoferError
from subagents.checkouts.origin import OWN_BRANCHES
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Engine, per_engine
from subagents.git.repository import Repository
from subagents.jobs.records import JobRecord, JobReport, add_job
from subagents.jobs.runner import job_runner
from subagents.store.jobs import JobRow
from subagents.team.alerts.pushes import forget_other_repositories, take_settled_pushes
from subagents.team.alerts.rounds import for_each_subscriber
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.pulls.boards import PullBoard, boards_in, on_forges

log = logging.getLogger(__name__)


@per_engine
def _comment_readers(_: Engine) -> dict[tuple[str, str], CommentReader]:
    """Return the readers, by subscription id and repository key."""
    return defaultdict(CommentReader)


async def start_forge_tasks(engine: Engine) -> None:
    """Start the jobs that are due, going by the boards that the round of alerts has just read."""
    await for_each_subscriber(engine, "mentions", partial(_start_for_comments, engine))
    await for_each_subscriber(engine, "auto_review", partial(_start_for_pushes, engine))
    await for_each_subscriber(engine, "auto_prove", partial(_start_for_pushes, engine))


async def _boards_of(
    engine: Engine, subscription: Subscription
) -> list[tuple[Repository, PullBoard]]:
    context = await subscription.context(engine)
    repositories = await on_forges(context.scope.repositories, engine.settings)
    boards = await boards_in(engine).stored(repositories)
    return [(repository, boards[repository.key]) for repository in repositories]


async def _start_for_pushes(engine: Engine, subscription: Subscription) -> None:
    kind = subscription.kind.removeprefix("auto_")
    watched = await _boards_of(engine, subscription)
    addresses = {repository.key: await repository.shared_key() for repository, _ in watched}

    def add_jobs(session: Session) -> list[str]:
        forget_other_repositories(session, subscription, [each.name for each, _ in watched])
        started = []
        for repository, board in watched:
            if not board.read_at:
                continue
            if kind == "prove" and not settings_of(engine.settings, repository).test:
                continue
            for pull in take_settled_pushes(session, subscription, repository.name, board):
                is_gofers = pull.head.startswith(OWN_BRANCHES) and not pull.is_from_fork
                if kind == "review" and is_gofers:
                    continue
                job_id = _job_id(addresses[repository.key], kind, pull.number, pull.head_sha)
                request = {"kind": kind, "number": pull.number, "sha": pull.head_sha}
                job = _job(job_id, subscription, repository, request)
                if add_job(session, job):
                    started.append(job_id)
        return started

    for job_id in await engine.database.write(add_jobs):
        await job_runner(engine).resume(job_id)


async def _start_for_comments(engine: Engine, subscription: Subscription) -> None:
    """Start a job for each new comment, in the watched repositories that Gofer may write to."""
    for repository, board in await _boards_of(engine, subscription):
        if board.error or not settings_of(engine.settings, repository).write:
            continue
        reader = _comment_readers(engine)[subscription.id, repository.key]
        try:
            forge = await engine.forges.of(repository)
            pulls = [state.pull for state in board.pulls]
            address = await repository.shared_key()
            seen_through = await engine.database.read(pulls_being_seen_through)
            for task in await reader.tasks(forge, pulls, subscription.began_at):
                job_id = _job_id(address, task.comment.key)
                if await engine.database.read(partial(_has_job, job_id=job_id)):
                    continue
                is_seen_through = task.comment.is_on_pull and (address, task.number) in seen_through
                if task.kind == "request" and is_seen_through:
                    reader.read_again()  # That job answers it, unless it ends first.
                elif await forge.may_write(task.comment.author):
                    stored = engine.redact.deep(TASK_JSON.dump_python(task, mode="json"))
                    job = _job(job_id, subscription, repository, stored)
                    await engine.database.write(partial(add_job, job=job))
                    await job_runner(engine).resume(job_id)
        except GoferError as error:
            reader.read_again()
            log.warning("The comments in %s were not read. %s", repository.name, error)


def _has_job(session: Session, job_id: str) -> bool:
    return session.get(JobRow, job_id) is not None


def _job_id(*cause: object) -> str:
    """Return an id that every channel and every process gives to the job for one cause."""
    return f"forge:{hashlib.sha256(ascii(cause).encode()).hexdigest()[:24]}"


def _job(
    job_id: str, subscription: Subscription, repository: Repository, request: dict[str, Any]
) -> JobRecord:
    """Return a job that has the subscriber's permissions and budget, for their channel."""
    return JobRecord(
        id=job_id,
        kind=FORGE_TASK.name,
        user_id=subscription.caller.user_id,
        request=request | {"repository": repository.key},
        report=JobReport(place=subscription.place),
    )
