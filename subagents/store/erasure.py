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
    # The column to empty. If it is None, the rows are deleted.
    empties: Column[Any] | None = None

    def rows(self, session: Session) -> list[Any]:
        """Return the affected rows, as objects of their table's class."""
        mappers = Base.registry.mappers
        mapper = next(mapper for mapper in mappers if mapper.local_table is self.table)
        return list(session.scalars(select(mapper).where(self.where)))

    def count(self, session: Session) -> int:
        return session.scalar(select(func.count()).select_from(self.table).where(self.where)) or 0

    def apply(self, session: Session) -> int:
        """Delete the rows or empty their column, and return how many rows there were."""
        statement: Delete | Update
        if self.empties is None:
            statement = delete(self.table)
        else:
            id_column = self.empties.name
            name_column = f"{id_column.removesuffix('_id')}_name"
            columns = [column for column in (id_column, name_column) if column in self.table.c]
            statement = update(self.table).values(dict.fromkeys(columns))
        return session.connection().execute(statement.where(self.where)).rowcount


@cache
def all_tables() -> list[Table]:
    """Return every table, children before their parents, which is the order for deleting."""
    for module in iter_modules(import_module("subagents.store").__path__):
        import_module(f"subagents.store.{module.name}")
    return Base.metadata.sorted_tables[::-1]


def lifetime_of(table: Table) -> Lifetime:
    lifetime: Lifetime = table.info["lifetime"]
    return lifetime


def expired(settings: Settings) -> Iterator[Erasure]:
    """Yield an erasure for each table's history that is too old to keep."""
    for table in all_tables():
        lifetime = lifetime_of(table)
        if lifetime.kind == "history":
            # A longer time than a century could overflow a date.
            days = min(settings.retention_days, 36500)
            if lifetime.days:
                days = min(days, lifetime.days(settings))
            yield Erasure(table, table.c.created_at < now() - timedelta(days=days))


def belonging_to(guild_id: str | None, user_id: str | None) -> Iterator[Erasure]:
    """Yield the erasures that forget a server, a user, or with both ids a user in one server."""
    assert guild_id or user_id
    for table in all_tables():
        kind = lifetime_of(table).kind
        if kind == "exempt":
            continue
        in_server = table.c.guild_id == guild_id if guild_id else true()
        if not user_id:
            yield Erasure(table, in_server)
            continue
        if "user_id" not in table.c:
            continue
        of_user = table.c.user_id == user_id
        if kind == "configuration":
            yield Erasure(table, in_server & of_user, empties=table.c.user_id)
        else:
            yield Erasure(table, in_server & of_user)
        # Other people's rows may name the user too, for example as whoever approved.
        for column in table.c:
            if column.name.endswith("_user_id"):
                names_user = and_(
                    in_server, column == user_id, table.c.user_id.is_distinct_from(user_id)
                )
                yield Erasure(table, names_user, empties=column)


def scrub(session: Session) -> None:
    """Leave no deleted text in SQLite's files. Postgres reuses the space by itself."""
    connection = session.connection()
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
