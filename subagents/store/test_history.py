"""How each repository's tests have ended over time."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class TestHistoryRow(Owned, Base):
    """The tests of one repository that have failed. Every change writes the row anew."""

    __tablename__ = "test_histories"
    __table_args__ = kept_as("history")

    # `mirror:ID` or `checkout:NAME`.
    repository: Mapped[str] = mapped_column(primary_key=True)
    # A `TestRecord` for each test, as JSON.
    records: Mapped[list[dict[str, Any]]]
