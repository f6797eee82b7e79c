"""The searches by test runs that channels are waiting for."""

from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import delete, func, select

from subagents.base.errors import LimitError
from subagents.engine import Context
from subagents.store.checkouts import PendingSearchRow
from subagents.store.database import Database
from subagents.testing.bisect.report import BisectRequest
from subagents.testing.breaks.report import BreaksRequest

# For each person in a server. Their runs all share one queue.
MOST_AT_ONCE = 3


@dataclass(frozen=True)
class Pending:
    id: str
    guild_id: str | None
    user_id: str
    request: BisectRequest | BreaksRequest
    address: dict[str, Any]


async def require_turn(context: Context) -> None:
    own = {"guild_id": context.caller.guild_id, "user_id": context.caller.user_id}
    query = select(func.count()).select_from(PendingSearchRow).filter_by(**own)
    if (await context.database.read(lambda session: session.scalar(query)) or 0) >= MOST_AT_ONCE:
        raise LimitError(f"You have {MOST_AT_ONCE} searches under way. Wait for one, or stop it.")


async def keep_search(
    context: Context, id: str, request: BisectRequest | BreaksRequest, address: dict[str, Any]
) -> None:
    row = PendingSearchRow(
        id=id,
        request=context.redact.deep(asdict(request)),
        address=address,
        guild_id=context.caller.guild_id,
        user_id=context.caller.user_id,
    )
    await context.database.write(lambda session: session.add(row))


async def forget_search(database: Database, id: str) -> bool:
    """False if another process has done so."""
    statement = delete(PendingSearchRow).filter_by(id=id)
    return bool(await database.write(lambda it: it.connection().execute(statement).rowcount))


async def pending_searches(database: Database) -> list[Pending]:
    rows = await database.read(lambda session: list(session.scalars(select(PendingSearchRow))))
    return [
        Pending(
            row.id,
            row.guild_id,
            row.user_id or "",
            (BisectRequest if "bad" in row.request else BreaksRequest)(**row.request),
            row.address,
        )
        for row in rows
    ]
