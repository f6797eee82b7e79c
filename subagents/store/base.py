"""What every table shares. Each says how long its rows are kept, with `kept_as`.

| Kind          | Ages out | A user is forgotten | A server is forgotten |
|---------------|----------|---------------------|-----------------------|
| history       | yes      | deleted             | deleted               |
| personal      | no       | deleted             | deleted               |
| configuration | no       | `user_id` emptied   | deleted               |
| exempt        | no       | kept                | kept                  |

`exempt` is for rows that hold nothing of anyone's, or that go with a parent by `ON DELETE CASCADE`.
A column such as `by_user_id`, which names a second person, is emptied when they are forgotten,
and with it `by_user_name`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import JSON, DateTime, Dialect, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from subagents.settings import Settings


def now() -> datetime:
    return datetime.now(UTC)


class Instant(TypeDecorator[datetime]):
    """A moment in UTC. SQLite alone would forget the time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.replace(tzinfo=UTC)


class AnyText(TypeDecorator[str]):
    """A text column that takes any string.

    Postgres refuses a zero byte, and no driver takes half a character, so both are replaced.
    """

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None:
            return None
        return value.replace("\0", "\ufffd").encode("utf-8", "backslashreplace").decode()


class Base(DeclarativeBase):
    """The base of all tables, which gives Python's types their column types."""

    metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: AnyText,
        datetime: Instant,
        list[dict[str, Any]]: JSON,
        dict[str, Any]: JSON,
    }


class Owned:
    """Columns of a row that belongs to someone, by which it is kept apart and forgotten."""

    guild_id: Mapped[str | None]
    user_id: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


LifetimeKind = Literal["history", "personal", "configuration", "exempt"]


@dataclass(frozen=True)
class Lifetime:
    """How long a table's rows are kept. The module's docstring explains the kinds."""

    kind: LifetimeKind
    # For history that goes sooner than GOFER_RETENTION_DAYS.
    days: Callable[[Settings], float] | None = None


def kept_as(
    kind: LifetimeKind, *, days: Callable[[Settings], float] | None = None
) -> dict[str, Any]:
    """Declare how long a table's rows are kept.

    Use the result as the table's `__table_args__`, or as the last item of them.
    """
    return {"info": {"lifetime": Lifetime(kind, days)}}
