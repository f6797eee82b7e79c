"""An offer to spend money, such as "Read the rest", which can be taken up only once."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from subagents.context import Context
from subagents.engine import Engine
from subagents.errors import GoferError
from subagents.memos import recall_memo


class _Taken(set[str]):
    """Offers being worked on. One process serves a server, so memory is enough."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


@asynccontextmanager
async def take_offer(context: Context, memo_id: str) -> AsyncIterator[dict[str, Any]]:
    """The memo's value, for one taker. It is used up if the block ends without an error."""
    taken = context.engine.service(_Taken)
    if memo_id in taken:
        raise GoferError("The rest is already being read. The answer will appear here.")
    taken.add(memo_id)
    try:
        yield await recall_memo(context, memo_id)
        from subagents.store.memos import MemoRow

        store = await context.engine.store()
        await store.write(lambda session: session.query(MemoRow).filter_by(id=memo_id).delete())
    finally:
        taken.discard(memo_id)
