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


_FIND = select(AnswerRow.model, AnswerRow.value).where(
    AnswerRow.key == bindparam("key"), AnswerRow.created_at > bindparam("oldest")
)
_DROP = delete(AnswerRow).where(AnswerRow.key == bindparam("key"))
_DROP_OLD = delete(AnswerRow).where(AnswerRow.created_at <= bindparam("oldest"))
_ADD = insert(AnswerRow)
_SIZE = select(func.sum(AnswerRow.size))
_OLDEST = select(AnswerRow.key, AnswerRow.size).order_by(AnswerRow.created_at).limit(1)


async def find_answer(context: BaseContext, key: str) -> tuple[str, str] | None:
    """The model's name and what it answered."""
    wanted = {"key": key, "oldest": _oldest_kept(context.settings)}
    row = await context.database.read(
        lambda session: session.connection().execute(_FIND, wanted).first()
    )
    return (row.model, row.value) if row else None


async def keep_answer(context: BaseContext, key: str, model: str, value: str) -> None:
    caller = context.caller
    settings = context.settings

    def save(session: Session) -> None:
        size = len(value.encode("utf-8", "replace"))
        row = {"key": key, "model": model, "value": value, "size": size}
        session.connection().execute(_DROP, {"key": key})
        session.connection().execute(
            _ADD, row | {"guild_id": caller.guild_id, "user_id": caller.user_id}
        )
        _trim(session, settings)

    with suppress(GoferError):  # The answer is paid for, and the ledger has told of the outage.
        await context.database.write(save)


def _trim(session: Session, settings: Settings) -> None:
    session.connection().execute(_DROP_OLD, {"oldest": _oldest_kept(settings)})
    excess = (session.connection().scalar(_SIZE) or 0) - settings.cache_megabytes * 1e6
    while excess > 0:
        oldest = session.connection().execute(_OLDEST).one()
        excess -= oldest.size
        session.connection().execute(_DROP, {"key": oldest.key})


def _oldest_kept(settings: Settings) -> datetime:
    return now() - timedelta(hours=min(settings.cache_hours, 1e6))
