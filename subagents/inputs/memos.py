"""Stores what a button needs to know when it is pressed, so that it survives a restart."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from subagents.base.errors import GoferError
from subagents.engine import Context, Engine, per_engine
from subagents.store.memos import MemoRow, save_memo

_ID_BYTES = 10


async def keep_memo(context: Context, value: dict[str, Any]) -> str:
    """Store a JSON value, redacted, and return its short id."""
    row = MemoRow(
        id=os.urandom(_ID_BYTES).hex(),
        value=await asyncio.to_thread(context.redact.deep, value),
        guild_id=context.caller.guild_id,
        user_id=context.caller.user_id,
    )
    await context.database.write(lambda session: save_memo(session, row))
    return row.id


async def recall_memo(context: Context, memo_id: str) -> dict[str, Any]:
    """Return a stored value. Raises GoferError if it is gone, or is another server's."""
    row = await context.database.read(lambda session: session.get(MemoRow, memo_id))
    if row is None or row.guild_id != context.caller.guild_id:
        raise GoferError("That button has expired. Run the command again.")
    return row.value


@per_engine
def _offers_in_progress(_: Engine) -> set[str]:
    """Return the ids of the memos being worked on.

    Each Discord server is served by one process, so the ids need not be in the database.
    """
    return set()


@asynccontextmanager
async def claim_memo(context: Context, memo_id: str) -> AsyncIterator[dict[str, Any]]:
    """Yield a memo's value to one caller at a time, and delete the memo if the block succeeds."""
    in_progress = _offers_in_progress(context.engine)
    if memo_id in in_progress:
        raise GoferError("The rest is already being read. The answer will appear here.")
    in_progress.add(memo_id)
    try:
        yield await recall_memo(context, memo_id)
        await context.database.write(
            lambda session: session.query(MemoRow).filter_by(id=memo_id).delete()
        )
    finally:
        in_progress.discard(memo_id)
