"""The cache of answers, bounded in age and size."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, func, select
from sqlalchemy.orm import Mapped, Session, mapped_column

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


def find_answer(connection: Connection, key: str, settings: Settings) -> tuple[str, str] | None:
    """The model's name and what it answered."""
    wanted = {"key": key, "oldest": _oldest_kept(settings)}
    row = connection.execute(_FIND, wanted).first()
    return (row.model, row.value) if row else None


def save_answer(
    key: str, answer: tuple[str, str], caller: Caller, settings: Settings, session: Session
) -> None:
    model, value = answer
    row = AnswerRow(key=key, model=model, value=value, size=len(value.encode("utf-8", "replace")))
    row.created_at, row.guild_id, row.user_id = now(), caller.guild_id, caller.user_id
    session.merge(row)
    session.execute(delete(AnswerRow).where(AnswerRow.created_at <= _oldest_kept(settings)))
    excess = (
        session.scalar(select(func.sum(AnswerRow.size))) or 0
    ) - settings.cache_megabytes * 1e6
    while excess > 0:
        oldest = session.scalars(select(AnswerRow).order_by(AnswerRow.created_at).limit(1)).one()
        excess -= oldest.size
        session.delete(oldest)


def _oldest_kept(settings: Settings) -> datetime:
    return now() - timedelta(hours=min(settings.cache_hours, 1e6))
