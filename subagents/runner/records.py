"""What is kept of a model call: its usage, its row in the ledger, and its answer in the cache."""

from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import bindparam, delete, func, insert, select
from sqlalchemy.orm import Session

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GoferError
from subagents.core.context import BaseContext
from subagents.core.events import ModelCalled
from subagents.settings import Settings
from subagents.store.answers import AnswerRow
from subagents.store.base import now
from subagents.store.calls import ADD_CALL


async def record(context: BaseContext, call: ModelCalled) -> None:
    """Charge a model call to its step, emit it as an event, and add it to the ledger."""
    context.span.charge(call.usage)
    context.emit(call)
    caller = context.caller
    row = {
        "guild_id": caller.guild_id,
        "user_id": caller.user_id,
        "channel_id": caller.channel_id,
        "trace_id": context.span.root.id,
        "task": context.span.name,
        "model": call.model,
        "input_tokens": call.usage.input_tokens,
        "output_tokens": call.usage.output_tokens,
        "cost_usd": call.usage.cost_usd,
        "seconds": call.seconds,
        "cached": call.usage.cached,
        "error": call.error,
    }
    try:
        await finish_even_if_cancelled(
            context.database.write(lambda session: session.connection().execute(ADD_CALL, row))
        )
    except GoferError as error:  # The answer is paid for, so it is not thrown away.
        context.span.notice(f"This call was not recorded. {error}")


_FIND_ANSWER = select(AnswerRow.model, AnswerRow.value).where(
    AnswerRow.key == bindparam("key"), AnswerRow.created_at > bindparam("oldest")
)
_DELETE_ANSWER = delete(AnswerRow).where(AnswerRow.key == bindparam("key"))
_DELETE_EXPIRED = delete(AnswerRow).where(AnswerRow.created_at <= bindparam("oldest"))
_ADD_ANSWER = insert(AnswerRow)
_CACHE_SIZE = select(func.sum(AnswerRow.size))
_OLDEST_ANSWER = select(AnswerRow.key, AnswerRow.size).order_by(AnswerRow.created_at).limit(1)


async def find_answer(context: BaseContext, key: str) -> tuple[str, str] | None:
    """Return the model's name and its answer as cached under `key`, unless that has expired."""
    parameters = {"key": key, "oldest": _oldest_kept(context.settings)}
    row = await context.database.read(
        lambda session: session.connection().execute(_FIND_ANSWER, parameters).first()
    )
    return (row.model, row.value) if row else None


async def cache_answer(context: BaseContext, key: str, model: str, value: str) -> None:
    """Cache an answer under `key`. A database failure is ignored."""
    caller = context.caller
    settings = context.settings

    def save(session: Session) -> None:
        size = len(value.encode("utf-8", "replace"))
        row = {"key": key, "model": model, "value": value, "size": size}
        session.connection().execute(_DELETE_ANSWER, {"key": key})
        session.connection().execute(
            _ADD_ANSWER, row | {"guild_id": caller.guild_id, "user_id": caller.user_id}
        )
        _trim_cache(session, settings)

    # The caller has paid for the answer, and must get it even if the database is down. `record` has
    # already reported the outage.
    with suppress(GoferError):
        await context.database.write(save)


def _trim_cache(session: Session, settings: Settings) -> None:
    """Delete the expired answers, and then the oldest ones until the cache fits its size."""
    session.connection().execute(_DELETE_EXPIRED, {"oldest": _oldest_kept(settings)})
    excess = (session.connection().scalar(_CACHE_SIZE) or 0) - settings.cache_megabytes * 1e6
    while excess > 0:
        oldest = session.connection().execute(_OLDEST_ANSWER).one()
        excess -= oldest.size
        session.connection().execute(_DELETE_ANSWER, {"key": oldest.key})


def _oldest_kept(settings: Settings) -> datetime:
    """Return the time before which cached answers have expired."""
    # The bound keeps a huge setting from overflowing the date.
    return now() - timedelta(hours=min(settings.cache_hours, 1e6))
