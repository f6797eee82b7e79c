"""Choosing the renderer for each typed result and each kind of progress that a job can have."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import discord

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.reply import Reply, button, failure_reply
from bot.discord.options.diffs import diff_notes
from bot.discord.options.fix_it import fix_it_button
from bot.discord.options.repositories import keep_selection
from bot.discord.render import chat, flaky, pipelines, proofs, schedules, searches, test_runs
from bot.discord.render.alerts import alerts_reply
from bot.discord.render.pulls import inbox_reply
from bot.discord.render.reading import explanation_replies, search_replies, summary_replies
from bot.discord.render.review import review_markup
from bot.discord.render.standup import standup_reply
from bot.discord.render.status import status_card, status_summary
from bot.discord.render.work import news_reply
from subagents.automation.see_through.progress import SeeThroughProgress
from subagents.automation.tasks import UnpostedReview
from subagents.base.text import count
from subagents.checkouts.repo_settings import settings_of
from subagents.conversations.message import Answer
from subagents.conversations.turn_job import RecoveredAnswer
from subagents.conversations.upkeep.handing_over import CheckoutNotice
from subagents.core.outcome import Outcome
from subagents.engine import Context, Engine
from subagents.engine.public import make_public
from subagents.errands.code_review import Review
from subagents.errands.explain import Explanation
from subagents.errands.file_search import SearchResult
from subagents.errands.git_status import StatusReport
from subagents.errands.summarize import Summary
from subagents.inputs.memos import keep_memo
from subagents.jobs.results import (
    JobFailed,
    JobInterrupted,
    JobNotice,
    NothingToReport,
    RequestWithdrawn,
    ResultFollows,
)
from subagents.pipelines.problems import PipelineError
from subagents.pipelines.runs.job import PipelineProgress, PipelineResult
from subagents.schedules.running import (
    NothingToDo,
    ScheduledOutcome,
    ScheduledResult,
    SchedulePaused,
    TimeMissed,
)
from subagents.team.alerts.pings import members_of
from subagents.team.alerts.watcher import AlertMessage
from subagents.team.pulls.inbox import Inbox
from subagents.team.standup.report import Standup
from subagents.testing.bisect.report import BisectReport
from subagents.testing.flaky.report import FlakyReport
from subagents.testing.proof.result import Proof
from subagents.testing.run_job import TestProgress, TestResult, TestStopped
from subagents.testing.search_job import (
    BisectResult,
    BreaksResult,
    FlakyResult,
    ProofResult,
    SearchProgress,
    SearchStopped,
)

_LONGEST_NOTICE = 1500
_SEARCH_TITLES = {
    "bisect": "Finding the commit",
    "breaks": "Testing the merges",
    "flaky": "Looking for what is flaky",
    "proof": "Proving the change",
}


def render_progress(progress: object) -> Reply:
    """Return a job's status message, without its Stop button."""
    match progress:
        case SearchProgress(kind, latest):
            return searches.progress_reply(_SEARCH_TITLES[kind], latest)
        case SeeThroughProgress():
            return proofs.seeing_through(progress)
        case TestProgress():
            return Reply("🧪 Running the tests")
        case PipelineProgress(report, agents):
            return pipelines.live_report(report, agents)
    assert isinstance(progress, Reply), progress
    return progress


async def render_result(engine: Engine, result: object) -> Sequence[Reply]:
    """Return the messages for a job's result. A result that is a list holds them ready-made."""
    match result:
        case list():
            return result
        case JobFailed(PipelineError() as error):
            return pipelines.problems_of(error)
        case JobFailed(error):
            return [failure_reply(engine, error)]
        case JobNotice(text, url, file):
            content = "\n".join(filter(None, (plain(text, _LONGEST_NOTICE), url and f"<{url}>")))
            return [Reply(content, files={file.name: file.data} if file else {})]
        case JobInterrupted():
            return [chat.interrupted(result)]
        case RequestWithdrawn():
            return [chat.WITHDRAWN]
        case ResultFollows():
            return [Reply("The run is over. Its result follows in a message of its own.")]
        case NothingToReport():
            return [Reply("The run is over, and has nothing to report.")]
        case Answer():
            return await _answer_replies(engine, result, memo_id="")
        case RecoveredAnswer(answer, memo_id):
            return await _answer_replies(engine, answer, memo_id)
        case PipelineResult(report, stopped_by, checkpoint):
            return pipelines.final_report(report, stopped_by, checkpoint)
        case BisectResult(context, outcome):
            return searches.bisect_replies(outcome, await _bisect_buttons(context, outcome.result))
        case BreaksResult(outcome):
            return searches.tested_replies(outcome)
        case FlakyResult(context, outcome):
            return flaky.flaky_replies(outcome, await _flaky_buttons(context, outcome.result))
        case ProofResult(context, outcome):
            return proofs.proof_replies(outcome, await _proof_buttons(context, outcome.result))
        case UnpostedReview(outcome):
            return _review_replies(outcome)
        case SearchStopped(by, "flaky" | "proof"):
            return [Reply(f"⏹️ Stopped by {plain(by, 60)}.")]
        case SearchStopped(by):
            advice = "Run the same command again to continue the search where it stopped."
            return [Reply(f"⏹️ Stopped by {plain(by, 60)}. {advice}")]
        case TestResult(outcome):
            return test_runs.verdict_replies(outcome)
        case TestStopped(by):
            return [Reply(f"⏹️ The tests were stopped by {plain(by, 60)}.")]
        case ScheduledResult():
            return await _scheduled_replies(engine, result)
        case TimeMissed(schedule, time):
            return [schedules.missed(schedule, time)]
        case SchedulePaused(schedule):
            return [schedules.paused(schedule)]
        case AlertMessage(subscription, alerts) if subscription.kind == "pull":
            return [news_reply(alerts)]
        case AlertMessage(subscription, alerts):
            members = await members_of(engine.database, subscription.place.guild_id)
            return [alerts_reply(alerts, members)]
        case CheckoutNotice(text, patch) if patch:
            content = f"📎 {text}\n{plain(patch.description, 300)}"
            return [Reply(content, files={patch.name: patch.data})]
        case CheckoutNotice(text):
            return [Reply(text)]
    raise TypeError(f"Discord has no renderer for {type(result).__name__}.")


async def _answer_replies(engine: Engine, answer: Answer, memo_id: str) -> list[Reply]:
    public = partial(make_public, engine)
    return await asyncio.to_thread(chat.answer_messages, answer, public, memo_id)


async def _bisect_buttons(context: Context, report: BisectReport) -> list[discord.ui.Item[Any]]:
    """Return Explain, Fix it and Revert for a culprit, as far as the asker may use them."""
    culprit = report.culprit
    if culprit is None:
        return []
    ref = report.branch or report.bad
    memo = {
        "repo": report.repo,
        "commit": report.commit,
        "ref": ref,
        "output": report.output or report.ending,
    }
    memo_id = await keep_memo(context, memo | asdict(culprit))
    [repository] = [
        candidate for candidate in context.scope.repositories if candidate.name == report.repo
    ]
    may_push = settings_of(context.settings, repository).write and not report.is_from_fork

    task = f"Fix what {(report.commit or '')[:7]} broke in {report.repo}, run the tests"
    if may_push and not context.settings.default_agent:  # An outside agent cannot push.
        task += " and open a pull request"
    details = f"The commit: {report.commit} {culprit.subject}\n{report.ending}\n{report.output}"
    for other in report.other_culprits:
        details += f"\n{other.commit} {other.culprit.subject} broke {', '.join(other.tests)}"
    fix_it = await fix_it_button(context, task, details, report.repo, ref)
    buttons: list[discord.ui.Item[Any]] = [button("Explain", "bisect-explain", memo_id), *fix_it]
    if fix_it and may_push:
        buttons.append(button("Revert", "bisect-revert", memo_id))
    return buttons


async def _flaky_buttons(context: Context, report: FlakyReport) -> list[discord.ui.Item[Any]]:
    """Return Fix it for the tests that fail, if the asker may edit files."""
    failing = [test for test in report.tests if test.reproduction]
    if not failing:
        return []
    task = (
        f"Fix the cause of {count(len(failing), 'failing test')} in {report.repo}, without "
        "skipping or weakening any, and run the tests"
    )
    details = "\n\n".join(
        f"{test.id}: {test.reason}\n{test.message}\nTo reproduce it: {test.command}"
        for test in failing
    )
    tests = [test.id for test in failing]
    return [
        *await fix_it_button(context, task, details, report.repo, report.rev, flaky_tests=tests)
    ]


async def _proof_buttons(context: Context, proof: Proof) -> list[discord.ui.Item[Any]]:
    """Return Post proof for a pull request's proof, if Gofer may write to its forge."""
    repositories = (each for each in context.scope.repositories if each.name == proof.repo)
    if not (proof.pull and any(settings_of(context.settings, each).write for each in repositories)):
        return []
    return [button("Post proof", "prove-post", await keep_memo(context, asdict(proof)))]


def _review_replies(outcome: Outcome[Review]) -> list[Reply]:
    notes = [*diff_notes(outcome.result, None), *small_print(outcome)]
    return answer_replies(review_markup(outcome.result), notes)


async def _scheduled_replies(engine: Engine, result: ScheduledResult) -> Sequence[Reply]:
    """Render a schedule's result as its own command would, under a line that names the schedule."""
    content = result.content
    replies: Sequence[Reply]
    if isinstance(content, PipelineResult):
        return await render_result(engine, content)
    if isinstance(content, NothingToDo):
        replies = [Reply(plain(make_public(engine, content.reason)))]
    elif isinstance(content, ScheduledOutcome):
        replies = await _outcome_replies(content, " ".join(result.schedule.work.repos or ()))
    else:
        replies = await render_result(engine, content)
    return schedules.with_heading(result.schedule, replies)


async def _outcome_replies(scheduled: ScheduledOutcome, query: str) -> Sequence[Reply]:
    """Render a scheduled errand, inbox or stand-up as its own command would.

    `query` names the schedule's repositories for the reply's buttons, and is "" for all of them.
    """
    context = scheduled.context
    outcome = scheduled.outcome
    match outcome.result:
        case Standup():
            return [standup_reply(outcome)]
        case Inbox(repos=names):
            selection = await keep_selection(context, query, names)
            return [inbox_reply(outcome, context.caller.user_id, selection, 0)]
        case StatusReport(repos=[_]):
            return [status_card(outcome, None)]
        case StatusReport(repos=statuses):
            selection = await keep_selection(context, query, [status.name for status in statuses])
            return [status_summary(outcome, selection, 0)]
        case SearchResult():
            return search_replies(outcome, ())
        case Summary():
            return summary_replies(outcome, ())
        case Explanation():
            return explanation_replies(outcome, ())
        case Review():
            return _review_replies(outcome)
        case commit:  # The only result left is a commit message.
            notes = [*diff_notes(commit, None), *small_print(outcome)]
            return answer_replies(code_block(commit.message), notes)
