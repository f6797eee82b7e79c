"""Conversations, as the turns that were taken in them and the summaries of their older turns."""

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class TurnRow(Owned, Base):
    """One message in a conversation, with its answer."""

    __tablename__ = "turns"
    __table_args__ = kept_as("history")

    id: Mapped[str] = mapped_column(primary_key=True)
    conversation: Mapped[str] = mapped_column(index=True)
    workspace: Mapped[str]
    # What its author could see. Only someone who sees all of it is shown this turn.
    sight: Mapped[list[str]] = mapped_column(JSON)
    author: Mapped[str]
    prompt: Mapped[str]
    reply: Mapped[str] = mapped_column(default="")
    status: Mapped[str] = mapped_column(index=True)
    error: Mapped[str | None]
    usage: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # The whole exchange with the model, in pydantic-ai's form.
    messages: Mapped[list[dict[str, Any]]] = mapped_column(default=list, deferred=True)
    # The process that runs it.
    process: Mapped[str]


class SummaryRow(Owned, Base):
    """A summary that stands in for a conversation's older turns."""

    __tablename__ = "summaries"
    __table_args__ = kept_as("history")

    id: Mapped[int] = mapped_column(primary_key=True)
    conversation: Mapped[str] = mapped_column(index=True)
    # The ids of the turns that it stands for, oldest first.
    turns: Mapped[list[str]] = mapped_column(JSON)
    sight: Mapped[list[str]] = mapped_column(JSON)
    text: Mapped[str]
