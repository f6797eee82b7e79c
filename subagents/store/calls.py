"""The ledger: a row for every model call, failed ones and cache hits too."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Row, insert, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class CallRow(Owned, Base):
    """One call of a model, with its tokens and its cost."""

    __tablename__ = "calls"
    __table_args__ = kept_as("history")

    id: Mapped[int] = mapped_column(primary_key=True)
    channel_id: Mapped[str | None]
    trace_id: Mapped[str]
    # The errand or agent type that made the call.
    task: Mapped[str]
    model: Mapped[str]
    input_tokens: Mapped[int]
    output_tokens: Mapped[int]
    cost_usd: Mapped[float | None]
    seconds: Mapped[float]
    cached: Mapped[bool]
    error: Mapped[str | None]


ADD_CALL = insert(CallRow)


def calls_since(
    session: Session, since: datetime, *, guild_id: str | None, user_id: str | None = None
) -> Iterable[Row[Any]]:
    """Return the calls since a time, newest first. They are fetched a batch at a time.

    A `guild_id` of None stands for every server, and a `user_id` of None for every user.
    """
    query = select(CallRow.__table__).where(CallRow.created_at >= since)
    if guild_id is not None:
        query = query.where(CallRow.guild_id == guild_id)
    if user_id is not None:
        query = query.where(CallRow.user_id == user_id)
    query = query.order_by(CallRow.created_at.desc()).execution_options(yield_per=1000)
    return session.connection().execute(query)
