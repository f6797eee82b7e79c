"""What budgets and the rate limit count.

This is apart from the ledger so that neither short retention nor forgetting refills a budget.
"""

from datetime import date, datetime

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class SpendingRow(Owned, Base):
    """An account's total for a day of this month. A server's has no owner, and outlasts it."""

    __tablename__ = "spending"
    __table_args__ = kept_as("personal")

    account: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    usd: Mapped[float]


class ReservationRow(Owned, Base):
    """Money that is set aside from an account while a request to a model is under way."""

    __tablename__ = "reservations"
    __table_args__ = kept_as("history")

    id: Mapped[str] = mapped_column(primary_key=True)
    account: Mapped[str] = mapped_column(primary_key=True)
    usd: Mapped[float]
    # The request cannot last longer, so by then its process has been killed.
    expires_at: Mapped[datetime]


class StartRow(Owned, Base):
    """A run that first called a model within the last minute."""

    __tablename__ = "starts"
    __table_args__ = kept_as("history")

    id: Mapped[str] = mapped_column(primary_key=True)
