"""What channels have asked to be sent, and the conflicts that each has been told of."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as, now


class SubscriptionRow(Owned, Base):
    __tablename__ = "subscriptions"
    __table_args__ = kept_as("configuration")

    # The kind and the channel, as in `radar:123`.
    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    channel_id: Mapped[str]
    parent_channel_id: Mapped[str | None]
    # `repos`, unless it is for all that the channel sees; a stand-up's `schedule` and `timezone`.
    options: Mapped[dict[str, Any]]
    # When it was last set, or its stand-up last posted.
    served_at: Mapped[datetime]


class AlertRow(Base):
    """A conflict that a channel knows of. It must not age out, or it would be announced again."""

    __tablename__ = "radar_alerts"
    __table_args__ = kept_as("exempt")

    subscription_id: Mapped[str] = mapped_column(
        ForeignKey("subscriptions.id", ondelete="CASCADE"), primary_key=True
    )
    repo: Mapped[str] = mapped_column(primary_key=True)
    pair: Mapped[str] = mapped_column(primary_key=True)
    # The sides' `names` and `refs`, and the `conflicts`, as the message has them.
    facts: Mapped[dict[str, Any]]
    # None while it is being posted; empty for one that was only counted in a message.
    message_id: Mapped[str | None]
    claimed_at: Mapped[datetime] = mapped_column(default=now)


def subscriptions_of(session: Session, kind: str) -> list[SubscriptionRow]:
    return list(session.scalars(select(SubscriptionRow).where(SubscriptionRow.kind == kind)))


def alerts_of(session: Session, subscription_id: str, repo: str) -> list[AlertRow]:
    wanted = select(AlertRow).filter_by(subscription_id=subscription_id, repo=repo)
    return list(session.scalars(wanted))
