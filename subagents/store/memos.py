"""The state behind buttons."""

from datetime import timedelta
from typing import Any

from sqlalchemy import delete
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as, now

KEPT_FOR = timedelta(days=30)


class MemoRow(Owned, Base):
    """What a button needs to know, which is too much for its id."""

    __tablename__ = "memos"
    __table_args__ = kept_as("history", days=lambda _: KEPT_FOR.days)

    id: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[dict[str, Any]]


def save_memo(session: Session, row: MemoRow) -> None:
    """Add a memo, and delete the memos that have expired."""
    session.execute(delete(MemoRow).where(MemoRow.created_at < now() - KEPT_FOR))
    session.add(row)
