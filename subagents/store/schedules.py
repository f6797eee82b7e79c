"""What is to run at set times, for whom, and how far it has got."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class ScheduleRow(Owned, Base):
    """A schedule. One without a `user_id` runs with only its channel's permissions."""

    __tablename__ = "schedules"
    __table_args__ = kept_as("personal")

    id: Mapped[str] = mapped_column(primary_key=True)
    channel_id: Mapped[str]
    parent_channel_id: Mapped[str | None]
    # What the schedule runs, as a stored `ScheduledWork`.
    job: Mapped[dict[str, Any]]
    cron: Mapped[str]
    timezone: Mapped[str]
    words: Mapped[str]
    # No time up to this one fires again.
    fired_to: Mapped[datetime]
    # Where the last stand-up ended.
    covered_to: Mapped[datetime]
    # How many firings in a row have failed, and why the last did.
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
    paused_at: Mapped[datetime | None]
