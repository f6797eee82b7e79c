"""The cache of answers, bounded in age and size."""

from datetime import datetime, timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Mapped, Session, mapped_column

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


def find_answer(session: Session, key: str, settings: Settings) -> AnswerRow | None:
    row = session.get(AnswerRow, key)
    return row if row and row.created_at > _oldest_kept(settings) else None


def save_answer(session: Session, row: AnswerRow, settings: Settings) -> None:
    row.created_at, row.size = now(), len(row.value.encode("utf-8", "replace"))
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
