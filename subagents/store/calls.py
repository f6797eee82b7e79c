"""The ledger: a row for every model call, failed ones and cache hits too."""

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned
from subagents.store.lifetime import kept_as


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
