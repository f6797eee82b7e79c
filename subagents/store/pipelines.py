"""Pipeline runs and their tasks."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class PipelineRunRow(Owned, Base):
    """One run of a pipeline."""

    __tablename__ = "pipeline_runs"
    __table_args__ = kept_as("history")

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    plan: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    # Equal for runs of the same plan.
    fingerprint: Mapped[str]
    # Resuming a run that has ended starts another round, which is a workflow of its own.
    round: Mapped[int] = mapped_column(default=1)
    # The executor that sees the run through.
    host: Mapped[str]
    # Grows with each change to the run or a task, so that watching it is one small query.
    changes: Mapped[int] = mapped_column(default=0)
    finished_at: Mapped[datetime | None]
    # Patches, by file name, in base 64.
    files: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # The branch that the run has pushed in each repository, as a stored `Topic`.
    branches: Mapped[dict[str, Any]] = mapped_column(default=dict)


class PipelineTaskRow(Base):
    """One task of a run, with the outcome of its latest attempt."""

    __tablename__ = "pipeline_tasks"
    __table_args__ = kept_as("exempt")

    run_id: Mapped[str] = mapped_column(
        ForeignKey("pipeline_runs.id", ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    # A task comes later than those that it depends on.
    position: Mapped[int]
    subject: Mapped[str]
    active_form: Mapped[str]
    after: Mapped[list[str]] = mapped_column(JSON)
    state: Mapped[str] = mapped_column(default="pending")
    executor: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    # Set before the first moment at which the task can change anything.
    could_write: Mapped[bool] = mapped_column(default=False)
    outcome: Mapped[dict[str, Any]] = mapped_column(default=dict)
