"""Running a schedule's job with nobody to ask, and rendering it as its own command would."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from bot.discord.live.destination import Destination
from bot.discord.live.pipelines import load, show_run, unseen
from bot.discord.live.status import LiveStatus
from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply, failure_reply
from bot.discord.options.diffs import notes_on
from bot.discord.options.repositories import keep_selection
from bot.discord.render.chat import answer_messages
from bot.discord.render.pulls import inbox_reply
from bot.discord.render.reading import explanation_replies, search_replies, summary_replies
from bot.discord.render.review import review_markup
from bot.discord.render.standup import standup_reply
from bot.discord.render.status import status_card, status_summary
from bot.phrases.pipelines import tally
from subagents.base.errors import GoferError, sentence_for
from subagents.conversations.places import SCHEDULED, file_messages
from subagents.conversations.queue import turn_queue
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.engine.public import make_public
from subagents.errands import all_errands
from subagents.errands.code_review import NothingToReview, Review
from subagents.errands.explain import Explanation
from subagents.errands.file_search import SearchResult
from subagents.errands.git_commit_msg import NothingToCommit
from subagents.errands.git_status import StatusReport
from subagents.errands.summarize import Summary
from subagents.pipelines.finding import find_pipeline
from subagents.pipelines.schema import errands_by_command
from subagents.schedules.jobs import (
    ScheduledJob,
    is_answer_news,
    is_report_news,
    without_false_calm,
)
from subagents.team.alerts.subscriptions import limited_to
from subagents.team.pulls.inbox import inbox
from subagents.team.standup.report import standup


@dataclass(frozen=True)
class JobResult:
    # Empty for a pipeline, which has posted its own.
    replies: Sequence[Reply] = ()
    # False if a quiet schedule keeps it to itself.
    is_news: bool = True
    error: str | None = None
    # The one that a reply to these messages goes on with.
    conversation: str | None = None


async def run_job(
    destination: Destination, context: Context, job: ScheduledJob, since: datetime
) -> JobResult:
    """`since` is where a stand-up starts. A failure is in the result."""
    context = replace(limited_to(context, job.repos), approver=None)
    try:
        if job.repos and not context.scope.repositories:
            raise GoferError(f"This channel no longer sees {', '.join(job.repos)}.")
        match job.kind:
            case "prompt":
                return await _prompt(destination, context, job)
            case "pipeline":
                return await _pipeline(destination, context, job)
            case "standup":
                outcome = await standup(context, None, since)
                facts = outcome.result.facts
                is_news = bool(facts.people or facts.bots or facts.unchecked)
                return JobResult([standup_reply(outcome)], is_news)
            case "inbox":
                return await _inbox(context, job)
            case _:
                errand = all_errands()[errands_by_command()[job.kind]]
                done = await errand.run(context, errand.from_text(job.text))
                return await _errand_result(context, job, done)
    except (NothingToCommit, NothingToReview) as nothing:
        return JobResult([Reply(plain(make_public(context.engine, str(nothing))))], is_news=False)
    except Exception as error:
        return failed(destination, sentence_for(error))


def failed(destination: Destination, reason: str) -> JobResult:
    return JobResult([failure_reply(destination.bot.engine, GoferError(reason))], error=reason)


async def let_people_reply(destination: Destination, context: Context, result: JobResult) -> None:
    if result.conversation:
        ids = [posted.id for posted in destination.posted]
        await file_messages(
            context.database, context.caller, result.conversation, ids, has_spoken=False
        )


async def _prompt(destination: Destination, context: Context, job: ScheduledJob) -> JobResult:
    key = f"{SCHEDULED}{os.urandom(8).hex()}"
    turn = turn_queue(context.engine).start(context, key, job.message)
    async with LiveStatus(
        destination, context.caller, Reply, turn.stop, is_needed=unseen, stops_at_shutdown=False
    ) as status:
        answer = await turn.answer()
    if answer.status == "stopped" and status.stopped_by:
        answer = replace(answer, error=f"Stopped by {status.stopped_by}.")
    elif answer.unapproved:
        reason = (
            f"{', '.join(answer.unapproved)} needed an approval, and a schedule asks nobody. "
            "Whoever runs Gofer can allow the call in GOFER_ALLOW."
        )
        answer = replace(answer, status="error", error=f"{reason} {answer.error or ''}".strip())
    answer = without_false_calm(answer)
    public = partial(make_public, context.engine)
    replies = await asyncio.to_thread(answer_messages, answer, public, "")
    undone = answer.failed_push or answer.failed_writes or None
    error = answer.error if answer.status == "error" else undone
    return JobResult(replies, bool(error) or is_answer_news(answer), error, key)


async def _pipeline(destination: Destination, context: Context, job: ScheduledJob) -> JobResult:
    file = await find_pipeline(context, job.text)
    pipeline = await file.load(context)
    await load("hosting")
    from subagents.pipelines.runs.hosting import start_run

    holder = file.repository.name if file.repository else None
    async with start_run(context, pipeline, job.inputs, repository=holder) as run:
        await show_run(destination, context, run, is_report_news if job.is_quiet else None)
        report = await run.report()
    is_fine = report.status in ("completed", "stopped")
    return JobResult(error=None if is_fine else f"Run {report.id} ended with {tally(report)}.")


async def _inbox(context: Context, job: ScheduledJob) -> JobResult:
    outcome = await inbox(context, None, fresh=False)
    found = outcome.result
    selection = await keep_selection(context, " ".join(job.repos or ()), found.repos)
    reply = inbox_reply(outcome, context.caller.user_id, selection, 0)
    return JobResult([reply], bool(found.under("yours") or found.under("team") or found.unread))


async def _errand_result(context: Context, job: ScheduledJob, outcome: Outcome[Any]) -> JobResult:
    match outcome.result:
        case StatusReport(repos=statuses):
            names = [status.name for status in statuses]
            selection = await keep_selection(context, " ".join(job.repos or ()), names)
            is_one = len(statuses) == 1
            reply = status_card(outcome, None) if is_one else status_summary(outcome, selection, 0)
            return JobResult([reply], any(status.state != "clean" for status in statuses))
        case Review() as review:
            notes = [*notes_on(review, None), *small_print(outcome)]
            is_clean = review.reviewed and not (review.findings or review.warnings or review.unread)
            return JobResult(answer_replies(review_markup(review), notes), not is_clean)
        case SearchResult(matches=matches):
            return JobResult(search_replies(outcome, ()), bool(matches))
        case Summary():
            return JobResult(summary_replies(outcome, ()))
        case Explanation():
            return JobResult(explanation_replies(outcome, ()))
        case commit:
            notes = [*notes_on(commit, None), *small_print(outcome)]
            return JobResult(answer_replies(code_block(commit.message), notes))
