"""A turn in a chat as a job. A turn may have changed things, so a crash never repeats it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from subagents.base.errors import GoferError
from subagents.checkouts.card_actions import TurnRecord
from subagents.checkouts.cards import ChangeCard
from subagents.conversations.message import Answer, Message
from subagents.conversations.places import add_messages
from subagents.conversations.queue import turn_queue
from subagents.conversations.queued_turn import QueuedTurn
from subagents.engine import Context
from subagents.inputs.memos import keep_memo
from subagents.jobs.job import Job, JobKind
from subagents.jobs.records import JobRecord
from subagents.jobs.results import JobInterrupted
from subagents.store.checkouts import CheckoutRow

_ANSWER = TypeAdapter(Answer)
_FILES_LOST = "Gofer went down before it could attach {}. Ask for that again."


@dataclass(frozen=True)
class RecoveredAnswer:
    """The answer of a turn whose process died after the turn's end, but before its delivery."""

    answer: Answer
    # The memo behind the buttons of its card, if it has a card.
    memo_id: str


def start_turn(
    job: Job, context: Context, key: str, message: Message, *, steers: bool = False
) -> QueuedTurn:
    """Queue the job's turn in the conversation `key`. Stopping the job stops the turn.

    The answer is saved with the job, so that it can still be delivered after a crash. With
    `steers`, a run that is under way may take the message in.
    """
    job.request["conversation"] = key

    def store_with_job(answer: Answer) -> Callable[[Session], object]:
        job.request["answer"] = context.redact.deep(_as_json(answer))
        return job.prepare_save()

    queue = turn_queue(context.engine)
    turn = queue.start(context, key, message, steers=steers, also_store=store_with_job)
    job.on_stop(turn.stop)
    return turn


def _as_json(answer: Answer) -> dict[str, Any]:
    """Return the answer without its files, which are not redacted and so are not stored.

    A notice that the files are lost takes their place, since this copy is for after a crash.
    """
    if answer.files:
        notice = _FILES_LOST.format(", ".join(file.name for file in answer.files))
        answer = replace(answer, files=(), notices=(*answer.notices, notice))
    return asdict(answer)


def stored_answer(job: Job) -> Answer | None:
    """Return the answer of the job's turn, if an earlier process got that far."""
    try:
        return _ANSWER.validate_python(job.request.get("answer"))
    except ValidationError:
        return None


async def keep_card_memo(
    context: Context, key: str, cards: Sequence[ChangeCard], checkpoint: str
) -> str:
    """Store what the buttons under a turn's cards need. Return its id, or "" without a card."""
    if not cards:
        return ""
    record = TurnRecord.of(key, context.caller.user_id, checkpoint, list(cards))
    try:
        return await keep_memo(context, asdict(record))
    except GoferError:  # The turn's answer already reports that the database is down.
        return ""


async def _report_after_crash(job: Job) -> RecoveredAnswer | JobInterrupted | None:
    """Return the turn's stored answer, or else the news that the turn was interrupted.

    Return None if an earlier turn took the message in, since that turn's answer serves for both.
    """
    answer = stored_answer(job)
    if answer is None:
        if "conversation" not in job.request:  # The crash came before the turn was queued.
            return JobInterrupted()
        return JobInterrupted(takes_replies=True, pull_requests=await _pull_requests_of(job))
    if answer.has_joined:
        return None
    memo_id = ""
    with suppress(GoferError):  # With no memo, the card is shown without its buttons.
        context = await job.owner_context()
        key = job.request["conversation"]
        memo_id = await keep_card_memo(context, key, answer.cards, answer.checkpoint)
    return RecoveredAnswer(answer, memo_id)


async def _pull_requests_of(job: Job) -> tuple[str, ...]:
    """Return the addresses of the pull requests that the job's conversation has opened."""
    query = select(CheckoutRow).filter_by(
        conversation=job.request["conversation"], guild_id=job.place.guild_id
    )
    rows = await job.engine.database.read(lambda session: session.scalars(query).all())
    try:
        scope = (await job.owner_context()).scope
    except GoferError:
        return ()
    return tuple(
        row.topic["url"] for row in rows if row.topic["url"] and scope.with_key(row.repository)
    )


def add_result_to_conversation(session: Session, job: JobRecord, *, user_id: str | None) -> None:
    """Let a reply to any message of the job's result go on with the job's conversation."""
    key = job.request.get("conversation")
    place = job.report.place
    if key:
        ids = [message.id for message in job.report.posted]
        add_messages(session, replace(place, user_id=user_id), key, ids)


def _on_done(session: Session, job: JobRecord) -> None:
    add_result_to_conversation(session, job, user_id=job.user_id)


TURN = JobKind("turn", _report_after_crash, on_done=_on_done, stops_at_shutdown=True)
