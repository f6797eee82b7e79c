"""The ledger: a row for every model call, failed ones and cache hits too."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Row, insert, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class CallRow(Owned, Base):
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
    """Newest first, a batch at a time. None stands for every server, or every user."""
    query = select(CallRow.__table__).where(CallRow.created_at >= since)
    for column, wanted in ((CallRow.guild_id, guild_id), (CallRow.user_id, user_id)):
        if wanted is not None:
            query = query.where(column == wanted)
    query = query.order_by(CallRow.created_at.desc()).execution_options(yield_per=1000)
    return session.connection().execute(query)
