"""Deleting across every table, each by the lifetime that it declares."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Delete,
    Table,
    Update,
    and_,
    delete,
    func,
    select,
    true,
    update,
)
from sqlalchemy.orm import Session

from subagents.settings import Settings
from subagents.store.base import Base, Lifetime, now


@dataclass(frozen=True)
class Erasure:
    """Rows to delete, or in which to empty a person's id and the name beside it."""

    table: Table
    where: ColumnElement[bool]
    empties: Column[Any] | None = None

    def rows(self, session: Session) -> list[Any]:
        mappers = Base.registry.mappers
        mapper = next(mapper for mapper in mappers if mapper.local_table is self.table)
        return list(session.scalars(select(mapper).where(self.where)))

    def count(self, session: Session) -> int:
        return session.scalar(select(func.count()).select_from(self.table).where(self.where)) or 0

    def apply(self, session: Session) -> int:
        statement: Delete | Update = delete(self.table)
        if self.empties is not None:
            both = (self.empties.name, f"{self.empties.name.removesuffix('_id')}_name")
            statement = update(self.table).values(
                {one: None for one in both if one in self.table.c}
            )
        return session.connection().execute(statement.where(self.where)).rowcount


@cache
def all_tables() -> list[Table]:
    """Children before their parents, the order in which rows can be deleted."""
    for module in iter_modules(import_module("subagents.store").__path__):
        import_module(f"subagents.store.{module.name}")
    return Base.metadata.sorted_tables[::-1]


def lifetime_of(table: Table) -> Lifetime:
    lifetime: Lifetime = table.info["lifetime"]
    return lifetime


def expired(settings: Settings) -> Iterator[Erasure]:
    for table in all_tables():
        lifetime = lifetime_of(table)
        if lifetime.kind == "history":
            days = min(settings.retention_days, 36500)
            days = min(days, lifetime.days(settings)) if lifetime.days else days
            yield Erasure(table, table.c.created_at < now() - timedelta(days=days))


def belonging_to(guild_id: str | None, user_id: str | None) -> Iterator[Erasure]:
    """A server's rows, a user's, or with both the user's in that server."""
    assert guild_id or user_id
    for table in all_tables():
        kind = lifetime_of(table).kind
        if kind == "exempt":
            continue
        here = table.c.guild_id == guild_id if guild_id else true()
        if not user_id:
            yield Erasure(table, here)
            continue
        if "user_id" not in table.c:
            continue
        theirs = table.c.user_id == user_id
        yield Erasure(table, here & theirs, table.c.user_id if kind == "configuration" else None)
        for column in table.c:
            if column.name.endswith("_user_id"):
                named = and_(here, column == user_id, table.c.user_id.is_distinct_from(user_id))
                yield Erasure(table, named, column)


def scrub(session: Session) -> None:
    """Leave no deleted text in SQLite's files. Postgres reuses the space by itself."""
    connection = session.connection()
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
