"""Conversations' own checkouts, whose files lie in `GOFER_HOME`, and what tests said of a tree."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as, now


class CheckoutRow(Owned, Base):
    """A conversation's checkout of one repository.

    It does not age out as history does, because work that was never pushed is handed over first.
    """

    __tablename__ = "checkouts"
    __table_args__ = kept_as("personal")

    id: Mapped[str] = mapped_column(primary_key=True)
    conversation: Mapped[str] = mapped_column(index=True)
    # The repository's key, and the name under which its files lie.
    repository: Mapped[str]
    name: Mapped[str]
    # The channel whose repositories it may see. None in the terminal.
    channel_id: Mapped[str | None]
    is_in_place: Mapped[bool]
    topic: Mapped[dict[str, Any]]
    # 0 once its files are gone, and it only follows its pull request.
    kilobytes: Mapped[int]
    used_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def subscription_id(self) -> str:
        """Return the id of the subscription that keeps what the conversation has been told."""
        return f"pull:{self.id}"


class TestRunRow(Owned, Base):
    """What the tests said of one tree."""

    __tablename__ = "test_runs"
    __table_args__ = kept_as("history", days=lambda _: 30)

    # Identifies the repository, the tree and the commands.
    key: Mapped[str] = mapped_column(primary_key=True)
    # The result of the last run, and the tally of all runs.
    result: Mapped[dict[str, Any]]
    tally: Mapped[dict[str, Any] | None]
