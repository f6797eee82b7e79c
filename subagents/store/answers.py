"""The cache of answers, bounded in age and size."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, func, insert, select
from sqlalchemy.orm import Mapped, mapped_column

from subagents.context import Caller
from subagents.settings import Settings
from subagents.store.base import Base, Owned, now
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
_DROP = delete(AnswerRow).where(
    (AnswerRow.key == bindparam("key")) | (AnswerRow.created_at <= bindparam("oldest"))
)
_ADD, _SIZE = insert(AnswerRow), select(func.sum(AnswerRow.size))
_OLDEST = select(AnswerRow.key, AnswerRow.size).order_by(AnswerRow.created_at).limit(1)


def find_answer(connection: Connection, key: str, settings: Settings) -> tuple[str, str] | None:
    """The model's name and what it answered."""
    wanted = {"key": key, "oldest": _oldest_kept(settings)}
    row = connection.execute(_FIND, wanted).first()
    return (row.model, row.value) if row else None


def save_answer(
    key: str, answer: tuple[str, str], caller: Caller, settings: Settings, connection: Connection
) -> None:
    if settings.cache_hours <= 0:
        return
    model, value = answer
    size = len(value.encode("utf-8", "replace"))
    row = {"key": key, "model": model, "value": value, "size": size}
    connection.execute(_DROP, {"key": key, "oldest": _oldest_kept(settings)})
    connection.execute(_ADD, row | {"guild_id": caller.guild_id, "user_id": caller.user_id})
    excess = (connection.scalar(_SIZE) or 0) - settings.cache_megabytes * 1e6
    while excess > 0:
        oldest = connection.execute(_OLDEST).one()
        excess -= oldest.size
        connection.execute(delete(AnswerRow).where(AnswerRow.key == oldest.key))


def _oldest_kept(settings: Settings) -> datetime:
    return now() - timedelta(hours=min(settings.cache_hours, 1e6))
