"""Which conversation a chat message belongs to, kept across restarts."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from subagents.context import Caller
from subagents.engine import Engine

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

# After this long a pause, someone who speaks in a channel is starting something new.
PAUSE = timedelta(minutes=30)


async def file_messages(
    engine: Engine, caller: Caller, key: str, ids: Iterable[int], *, private: bool = False
) -> None:
    """Note that these messages, in the caller's channel, are part of the conversation `key`."""
    store = await engine.store()
    from subagents.store.chat import ChatMessageRow

    def add(session: Session) -> None:
        for id in ids:
            row = ChatMessageRow(id=str(id), conversation=key, is_private=private)
            row.guild_id, row.user_id = caller.guild_id, caller.user_id
            row.channel_id = caller.channel_id or ""
            session.merge(row)

    await store.write(add)


async def conversation_of(engine: Engine, message_id: int) -> str | None:
    """A thread has the id of the message that it was opened on, so this finds a thread's too."""
    store = await engine.store()
    from subagents.store.chat import ChatMessageRow

    row = await store.read(lambda session: session.get(ChatMessageRow, str(message_id)))
    return row.conversation if row and not row.is_private else None


async def recent_conversation(engine: Engine, caller: Caller, *, private: bool) -> str | None:
    """The one that the caller last spoke in here, unless they have paused since."""
    store = await engine.store()
    from sqlalchemy import select

    from subagents.store.chat import ChatMessageRow

    query = (
        select(ChatMessageRow.conversation)
        .filter_by(channel_id=caller.channel_id, user_id=caller.user_id, is_private=private)
        .where(ChatMessageRow.created_at > datetime.now(UTC) - PAUSE)
        .order_by(ChatMessageRow.created_at.desc())
        .limit(1)
    )
    return await store.read(lambda session: session.scalar(query))


async def move_conversation(engine: Engine, key: str, thread_id: int) -> None:
    store = await engine.store()
    from sqlalchemy import update

    from subagents.store.chat import ChatMessageRow

    change = update(ChatMessageRow).filter_by(conversation=key).values(channel_id=str(thread_id))
    await store.write(lambda session: session.execute(change))


async def is_listening(engine: Engine, thread_id: int) -> bool:
    """Whether every message in the thread is meant for the bot."""
    if not engine.has_store:
        return False
    store = await engine.store()
    from subagents.store.chat import ListeningThreadRow

    return bool(await store.read(lambda session: session.get(ListeningThreadRow, str(thread_id))))


async def set_listening(engine: Engine, caller: Caller, *, on: bool) -> None:
    store = await engine.store()
    from subagents.store.chat import ListeningThreadRow

    def change(session: Session) -> None:
        session.query(ListeningThreadRow).filter_by(id=caller.channel_id).delete()
        if on:
            owner = {"guild_id": caller.guild_id, "user_id": caller.user_id}
            session.add(ListeningThreadRow(id=caller.channel_id, **owner))

    await store.write(change)
