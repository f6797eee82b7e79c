"""Durable jobs, each with the messages that it still has to deliver."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class JobRow(Owned, Base):
    """A job. Once it is done, only its id is kept, for a day, so that it is not started again."""

    __tablename__ = "jobs"
    __table_args__ = kept_as("history")

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    # `working`, `delivering` or `done`.
    state: Mapped[str] = mapped_column(index=True)
    # The process that holds the job. None while it waits for one.
    process: Mapped[str | None]
    # How often a process has died while it held the job.
    crashes: Mapped[int] = mapped_column(default=0)
    # No process resumes the job before this time.
    retry_at: Mapped[datetime | None]
    # What its kind needs to do the work, or to go on with it.
    request: Mapped[dict[str, Any]]
    # Its place, the messages that it has there, and how far the delivery has got.
    report: Mapped[dict[str, Any]]
    # The outbox: the result, as messages.
    posts: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list, deferred=True)
