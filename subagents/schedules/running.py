"""The job that runs a schedule once, with nobody to ask, and decides whether it has news."""

import os
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from subagents.base.errors import GoferError, describe_any_failure
from subagents.base.text import count
from subagents.conversations.message import Answer
from subagents.conversations.places import SCHEDULED
from subagents.conversations.turn_job import start_turn, stored_answer
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.errands import all_errands
from subagents.errands.code_review import NothingToReview, Review
from subagents.errands.file_search import SearchResult
from subagents.errands.git_commit_msg import NothingToCommit
from subagents.errands.git_status import StatusReport
from subagents.jobs.front_end import ChannelDeleted, OwnerNotServed, ServiceUnreachable
from subagents.jobs.job import Job, JobKind
from subagents.jobs.results import JobFailed
from subagents.pipelines.runs.job import PipelineResult, run_pipeline_in
from subagents.pipelines.schema import errands_by_command
from subagents.schedules import firings
from subagents.schedules.records import Schedule, schedule_with_id
from subagents.schedules.work import (
    ScheduledWork,
    is_answer_news,
    is_report_news,
    verify_nothing_to_tell,
)
from subagents.team.alerts.subscriptions import with_only_repositories
from subagents.team.pulls.inbox import inbox
from subagents.team.standup.report import standup

_CUT_OFF = (
    "Gofer went down during this run, so part of the work may have been done. It is not repeated."
)


@dataclass(frozen=True)
class NothingToDo:
    """An errand found no change to work on."""

    reason: str


@dataclass(frozen=True)
class ScheduledOutcome:
    """What an errand, the inbox or the stand-up gave."""

    # The context of the run, from which the buttons under the result are made.
    context: Context
    outcome: Outcome[Any]


@dataclass(frozen=True)
class ScheduledResult:
    """What came of one run of a schedule."""

    schedule: Schedule
    content: Answer | PipelineResult | ScheduledOutcome | NothingToDo | JobFailed
    # False for a result that a quiet schedule does not post.
    is_news: bool = True
    # Why the run counts as a failure.
    error: str | None = None


@dataclass(frozen=True)
class TimeMissed:
    """The notice that a schedule's time has passed while no bot could run it."""

    schedule: Schedule
    time: datetime


@dataclass(frozen=True)
class SchedulePaused:
    """The notice that a schedule has been paused for its failures."""

    schedule: Schedule


async def _work(job: Job) -> ScheduledResult | TimeMissed | SchedulePaused | None:
    """Run a schedule or give a notice about it, as the job's request says.

    `firings.request_for` describes the request. Return None if there is nothing to post.
    """
    schedule = await schedule_with_id(job.engine.database, job.request["schedule"])
    if schedule is None:
        return None
    time = datetime.fromisoformat(job.request["time"])
    action = job.request["action"]
    if action in ("missed", "paused"):
        await _check_owner(job)
        return TimeMissed(schedule, time) if action == "missed" else SchedulePaused(schedule)
    if action == "try":
        # A run by hand always posts its result.
        schedule = replace(schedule, work=replace(schedule.work, is_quiet=False))
    elif _is_outdated(schedule, time, job.front_end.now()):
        job.request["is_skipped"] = True  # `record_outcome` then counts no success or failure.
        return None
    else:
        # A stand-up that its channel refuses is tried there again, not sent as a direct message.
        job.report.waits_for_channel = schedule.work.kind == "standup"

    result = await _run_or_explain(job, schedule, time)
    if result is None:
        return None
    if result.error:
        job.request["error"] = job.engine.redact(result.error)
    if schedule.work.is_quiet and not result.is_news:
        return None
    is_removed = await schedule_with_id(job.engine.database, schedule.id) is None
    # A schedule that was removed during its run posts only to replace its progress message.
    if is_removed and job.report.status is None:
        return None
    return result


async def _check_owner(job: Job) -> None:
    """Keep a notice out of the direct messages of a creator who is no longer served.

    A notice that the channel refuses would go to the place's `user_id`, so that is cleared.
    """
    try:
        await job.owner_context()
    except (OwnerNotServed, ChannelDeleted):
        job.report.place = replace(job.place, user_id=None)


def _is_outdated(schedule: Schedule, time: datetime, now: datetime) -> bool:
    """Return whether a run that only reads was cut off so long ago that a later one stands in."""
    if not schedule.work.only_reads:
        return False
    is_stale_standup = schedule.work.kind == "standup" and now - time > firings.LATEST
    is_overtaken = firings.time_due(schedule, now) or firings.time_missed(schedule, now)
    return bool(is_stale_standup or is_overtaken)


async def _run_or_explain(job: Job, schedule: Schedule, time: datetime) -> ScheduledResult | None:
    """Run the schedule, and turn any failure into a result. None means that its channel is gone."""
    try:
        return await _run(job, schedule, time)
    except ServiceUnreachable:
        raise
    except ChannelDeleted:
        job.report.is_channel_deleted = True
        return None
    except (NothingToCommit, NothingToReview) as nothing:
        return ScheduledResult(schedule, NothingToDo(str(nothing)), is_news=False)
    except OwnerNotServed as reason:
        job.report.waits_for_channel = False
        error = f"Nothing was run: {reason}"
    except Exception as failure:
        error = describe_any_failure(failure)
    return ScheduledResult(schedule, JobFailed(GoferError(error)), error=error)


async def _run(job: Job, schedule: Schedule, time: datetime) -> ScheduledResult:
    """Run a schedule's work with its creator's permissions, and with nobody to approve."""
    work = schedule.work
    context = replace(with_only_repositories(await job.owner_context(), work.repos), approver=None)
    if work.repos and not context.scope.repositories:
        raise GoferError(
            f"This channel no longer sees {', '.join(work.repos)}. "
            "Have an admin run /repo bind, or remove the schedule."
        )
    if work.kind == "prompt":
        return await _run_prompt(job, context, schedule)
    if work.kind == "pipeline":
        return await _run_pipeline(job, context, schedule)

    outcome: Outcome[Any]
    if work.kind == "standup":
        outcome = await standup(context, None, schedule.period_start(time))
        facts = outcome.result.facts
        is_news = bool(facts.people or facts.bots or facts.unchecked)
    elif work.kind == "inbox":
        outcome = await inbox(context, None, fresh=False)
        waiting = outcome.result
        is_news = bool(waiting.under("yours") or waiting.under("team") or waiting.unread)
    else:
        outcome = await _run_errand(context, work)
        is_news = _is_errand_news(outcome.result)
    return ScheduledResult(schedule, ScheduledOutcome(context, outcome), is_news)


async def _run_prompt(job: Job, context: Context, schedule: Schedule) -> ScheduledResult:
    """Take the turn of a scheduled prompt. After a crash, only report what came of it."""
    began_before_crash = "conversation" in job.request
    if began_before_crash:
        answer = stored_answer(job)
        if answer is None or answer.status == "stopped":
            raise GoferError(_CUT_OFF)
    else:
        # This is stored before the agent can act, so that a crash never repeats the prompt.
        await job.checkpoint(conversation=f"{SCHEDULED}{os.urandom(8).hex()}")
        turn = start_turn(job, context, job.request["conversation"], schedule.work.message)
        answer = await turn.answer()

    if answer.status == "stopped" and job.stopped_by:
        answer = replace(answer, error=f"Stopped by {job.stopped_by}.")
    elif answer.unapproved:
        reason = (
            f"{', '.join(answer.unapproved)} needed an approval, and a schedule asks nobody. "
            "Whoever runs Gofer can allow the call in GOFER_ALLOW."
        )
        answer = replace(answer, status="error", error=f"{reason} {answer.error or ''}".strip())
    answer = verify_nothing_to_tell(answer)
    if answer.status == "error":
        error = answer.error
    else:
        error = answer.failed_push or answer.failed_writes or None
    return ScheduledResult(schedule, answer, bool(error) or is_answer_news(answer), error)


async def _run_pipeline(job: Job, context: Context, schedule: Schedule) -> ScheduledResult:
    work = schedule.work
    result = await run_pipeline_in(
        job, context, work.text, work.inputs, shows_progress=not work.is_quiet
    )
    report = result.report
    error = None
    if report.status not in ("completed", "stopped"):
        unfinished = sum(task.status != "completed" for task in report.tasks)
        error = f"Run {report.id} ended with {count(unfinished, 'task')} not completed."
    return ScheduledResult(schedule, result, is_report_news(report), error)


async def _run_errand(context: Context, work: ScheduledWork) -> Outcome[Any]:
    errand = all_errands()[errands_by_command()[work.kind]]
    return await errand.run(context, errand.from_text(work.text))


def _is_errand_news(result: object) -> bool:
    """Return whether even a quiet schedule posts this result of an errand."""
    match result:
        case StatusReport(repos=statuses):
            return any(status.state != "clean" for status in statuses)
        case Review() as review:
            has_remarks = review.findings or review.warnings or review.unread
            return bool(has_remarks or not review.reviewed)
        case SearchResult(matches=matches):
            return bool(matches)
    return True


SCHEDULE = JobKind(firings.KIND, _work, on_done=firings.record_outcome)
