"""What a button needs to know when it is pressed, kept where it survives a restart."""

import asyncio
import os
from typing import Any

from subagents.context import Context
from subagents.errors import GoferError


async def keep_memo(context: Context, value: dict[str, Any]) -> str:
    """Store a JSON value, redacted, and give its short id."""
    store = await context.engine.store()
    from subagents.store.memos import MemoRow, save_memo

    row = MemoRow(
        id=os.urandom(10).hex(),
        value=await asyncio.to_thread(context.engine.redact.deep, value),
        guild_id=context.caller.guild_id,
        user_id=context.caller.user_id,
    )
    await store.write(lambda session: save_memo(session, row))
    return row.id


async def recall_memo(context: Context, memo_id: str) -> dict[str, Any]:
    store = await context.engine.store()
    from subagents.store.memos import MemoRow

    row = await store.read(lambda session: session.get(MemoRow, memo_id))
    if row is None or row.guild_id != context.caller.guild_id:
        raise GoferError("That button has expired. Run the command again.")
    return row.value
