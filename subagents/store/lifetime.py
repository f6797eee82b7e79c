"""How long a table's rows are kept. Every table says so: `__table_args__ = kept_as("history")`.

| Kind          | Ages out | A user is forgotten | A server is forgotten |
|---------------|----------|---------------------|-----------------------|
| history       | yes      | deleted             | deleted               |
| personal      | no       | deleted             | deleted               |
| configuration | no       | `user_id` emptied   | deleted               |
| exempt        | no       | kept                | kept                  |

`exempt` is for rows that hold nothing of anyone's, or that go with a parent by `ON DELETE CASCADE`.
A column such as `by_user_id`, which names a second person, is emptied when they are forgotten.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from subagents.engine import Engine
    from subagents.settings import Settings

Kind = Literal["history", "personal", "configuration", "exempt"]
# Removes what rows stand for outside the table, such as files. The rows are deleted after it.
Cleanup = Callable[["Engine", Sequence[Any]], Awaitable[None]]


@dataclass(frozen=True)
class Lifetime:
    kind: Kind
    cleanup: Cleanup | None = None
    # For history that goes sooner than GOFER_RETENTION_DAYS.
    days: Callable[[Settings], float] | None = None


def kept_as(
    kind: Kind, *, cleanup: Cleanup | None = None, days: Callable[[Settings], float] | None = None
) -> dict[str, Any]:
    """A table's `__table_args__`, or the last item of them."""
    return {"info": {"lifetime": Lifetime(kind, cleanup, days)}}
