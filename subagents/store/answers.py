"""The cache of answers, bounded in age and size."""

from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import bindparam, delete, func, insert, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.context import Context
from subagents.errors import GoferError
from subagents.settings import Settings
from subagents.store.base import Base, Owned, now
from subagents.store.database import Store
from subagents.store.lifetime import kept_as


class AnswerRow(Owned, Base):
    __tablename__ = "answers"
    __table_args__ = kept_as("history", days=lambda settings: settings.cache_hours / 24)

    key: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str]
    value: Mapped[str]
    size: Mapped[int]


_FIND = select(AnswerRow.model, AnswerRow.value).where(
    AnswerRow.key == bindparam("key"), AnswerRow.created_at > bindparam("oldest")
)
_DROP = delete(AnswerRow).where(AnswerRow.key == bindparam("key"))
_DROP_OLD = delete(AnswerRow).where(AnswerRow.created_at <= bindparam("oldest"))
_ADD, _SIZE = insert(AnswerRow), select(func.sum(AnswerRow.size))
_OLDEST = select(AnswerRow.key, AnswerRow.size).order_by(AnswerRow.created_at).limit(1)


async def find_answer(store: Store, key: str, settings: Settings) -> tuple[str, str] | None:
    """The model's name and what it answered."""
    wanted = {"key": key, "oldest": _oldest_kept(settings)}
    row = await store.read(lambda session: session.connection().execute(_FIND, wanted).first())
    return (row.model, row.value) if row else None


async def keep_answer(store: Store, context: Context, key: str, model: str, value: str) -> None:
    caller, settings = context.caller, context.settings

    def save(session: Session) -> None:
        size = len(value.encode("utf-8", "replace"))
        row = {"key": key, "model": model, "value": value, "size": size}
        session.connection().execute(_DROP, {"key": key})
        session.connection().execute(
            _ADD, row | {"guild_id": caller.guild_id, "user_id": caller.user_id}
        )
        _trim(session, settings)

    with suppress(GoferError):  # The answer is paid for, and the ledger has told of the outage.
        await store.write(save)


def _trim(session: Session, settings: Settings) -> None:
    session.connection().execute(_DROP_OLD, {"oldest": _oldest_kept(settings)})
    excess = (session.connection().scalar(_SIZE) or 0) - settings.cache_megabytes * 1e6
    while excess > 0:
        oldest = session.connection().execute(_OLDEST).one()
        excess -= oldest.size
        session.connection().execute(_DROP, {"key": oldest.key})


def _oldest_kept(settings: Settings) -> datetime:
    return now() - timedelta(hours=min(settings.cache_hours, 1e6))
