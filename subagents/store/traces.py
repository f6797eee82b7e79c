"""Traces of recent runs, bounded in age and number."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.orm import Mapped, Session, defer, mapped_column

from subagents.settings import Settings
from subagents.store.base import Base, Owned, kept_as, now


class TraceRow(Owned, Base):
    """The events of one run."""

    __tablename__ = "traces"
    __table_args__ = kept_as("history", days=lambda settings: settings.trace_days)

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    ending: Mapped[str]
    seconds: Mapped[float]
    cost_usd: Mapped[float | None]
    events: Mapped[list[dict[str, Any]]]


_ADD = insert(TraceRow)
_FIRST_TOO_MANY = (
    select(TraceRow.created_at)
    .order_by(TraceRow.created_at.desc())
    .offset(bindparam("kept"))
    .limit(1)
)
_DROP = delete(TraceRow).where(TraceRow.created_at <= bindparam("cutoff"))


def save_trace(session: Session, row: dict[str, Any], settings: Settings) -> None:
    """Add a trace, and delete the traces that are too old or too many."""
    session.connection().execute(_ADD, row)
    cutoff = _oldest_kept(settings)
    first_too_many = session.connection().scalar(_FIRST_TOO_MANY, {"kept": settings.max_traces})
    if first_too_many:
        cutoff = max(cutoff, first_too_many)
    session.connection().execute(_DROP, {"cutoff": cutoff})


def list_traces(session: Session, settings: Settings, prefix: str, most: int) -> Sequence[TraceRow]:
    """Return the newest traces whose ids start with `prefix`, without their events."""
    return session.scalars(
        select(TraceRow)
        .options(defer(TraceRow.events))
        .where(TraceRow.id.startswith(prefix, autoescape=True))
        .where(TraceRow.created_at > _oldest_kept(settings))
        .order_by(TraceRow.created_at.desc())
        .limit(most)
    ).all()


def _oldest_kept(settings: Settings) -> datetime:
    return now() - timedelta(days=min(settings.trace_days, 36500))
