"""What channels have asked to be sent, what each has been told, and who wants no pings."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class SubscriptionRow(Owned, Base):
    """One kind of alert that a channel has asked for."""

    __tablename__ = "subscriptions"
    __table_args__ = kept_as("configuration")

    # The kind and the channel, as in `radar:123`.
    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    channel_id: Mapped[str]
    parent_channel_id: Mapped[str | None]
    # `repos`, unless it is for all that the channel sees; a watch's `events`; `skips_past`.
    options: Mapped[dict[str, Any]]
    # When it was last set.
    served_at: Mapped[datetime]


class AlertRow(Base):
    """An alert that a channel knows of. If it aged out, it would be announced again."""

    __tablename__ = "radar_alerts"
    __table_args__ = kept_as("exempt")

    subscription_id: Mapped[str] = mapped_column(
        ForeignKey("subscriptions.id", ondelete="CASCADE"), primary_key=True
    )
    repo: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column("pair", primary_key=True)
    # All that its message is made from.
    facts: Mapped[dict[str, Any]]
    # None while it is in the outbox; empty for one that has no message.
    message_id: Mapped[str | None]


class MuteRow(Owned, Base):
    """A member whom no alert pings in a server."""

    __tablename__ = "mutes"
    __table_args__ = kept_as("personal")

    id: Mapped[int] = mapped_column(primary_key=True)


def subscriptions_of(session: Session, kind: str) -> list[SubscriptionRow]:
    return list(session.scalars(select(SubscriptionRow).where(SubscriptionRow.kind == kind)))


def alerts_of(session: Session, subscription_id: str) -> list[AlertRow]:
    return list(session.scalars(select(AlertRow).filter_by(subscription_id=subscription_id)))


def muted_in(session: Session, guild_id: str | None) -> set[str | None]:
    """Return the ids of the members who want no pings in a server."""
    return set(session.scalars(select(MuteRow.user_id).filter_by(guild_id=guild_id)))
