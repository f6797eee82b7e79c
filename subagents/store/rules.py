"""What each server has set with `/settings`."""

from typing import Any

from sqlalchemy import JSON, bindparam, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class RuleRow(Owned, Base):
    """One setting of a server, or of one of its channels or roles."""

    __tablename__ = "rules"
    __table_args__ = kept_as("configuration")

    guild_id: Mapped[str] = mapped_column(primary_key=True)
    # `server`, `channel:ID` or `role:ID`.
    target: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[Any] = mapped_column(JSON, nullable=False)


_RULES = select(RuleRow.target, RuleRow.name, RuleRow.value).where(
    RuleRow.guild_id == bindparam("guild")
)


def find_rules(session: Session, guild_id: str) -> dict[tuple[str, str], Any]:
    """Return the values of a server's rules, by target and name."""
    rows = session.connection().execute(_RULES, {"guild": guild_id})
    return {(target, name): value for target, name, value in rows}


def replace_rule(session: Session, row: RuleRow) -> Any:
    """Store `row`, or remove its rule if its value is None. Return the value before."""
    key = {"guild_id": row.guild_id, "target": row.target, "name": row.name}
    old = session.get(RuleRow, key)
    if old:
        session.delete(old)
        session.flush()
    if row.value is not None:
        session.add(row)
    return old.value if old else None
