"""The audit log: who changed a setting, and who allowed or denied what."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class AuditRow(Owned, Base):
    """An entry of the audit log.

    `user_id` is whose command or run it was, and `by_user_id` is who decided.
    """

    __tablename__ = "audit"
    __table_args__ = kept_as("history")

    id: Mapped[int] = mapped_column(primary_key=True)
    channel_id: Mapped[str | None]
    by_user_id: Mapped[str | None]
    action: Mapped[str]
    target: Mapped[str | None]
    detail: Mapped[str]
    user_name: Mapped[str | None]
    by_user_name: Mapped[str | None]
    # The names of its server, channels and roles, by `channel:ID` and the like.
    names: Mapped[dict[str, Any] | None]


def newest_entries(session: Session, guild_id: str | None, limit: int) -> list[AuditRow]:
    """Return the newest entries of one server, or of all servers if `guild_id` is None."""
    query = select(AuditRow).order_by(AuditRow.id.desc()).limit(limit)
    if guild_id is not None:
        query = query.where(AuditRow.guild_id == guild_id)
    return list(session.scalars(query))
