"""Which conversation a chat message belongs to, kept across restarts."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from subagents.core.caller import Caller
from subagents.jobs.front_end import Place
from subagents.store.chat import ChatMessageRow, ListeningThreadRow, last_message
from subagents.store.database import Database

# After this long a pause, someone who speaks in a channel is starting something new.
PAUSE = timedelta(minutes=30)
# The key of a scheduled prompt's conversation starts with this.
SCHEDULED = "schedule-"


async def add_to_conversation(
    database: Database, caller: Caller, key: str, ids: Iterable[int], *, private: bool = False
) -> None:
    """Note that these messages, in the caller's channel, are part of the conversation `key`."""
    place = Place(
        guild_id=caller.guild_id,
        channel_id=caller.channel_id,
        user_id=caller.user_id,
        is_private=private,
    )
    await database.write(lambda session: add_messages(session, place, key, map(str, ids)))


def add_messages(session: Session, place: Place, key: str, ids: Iterable[str]) -> None:
    """Add messages to the conversation `key`, which becomes the recent one of `place.user_id`."""
    for id in ids:
        row = ChatMessageRow(
            id=id,
            conversation=key,
            is_private=place.is_private,
            guild_id=place.guild_id,
            user_id=place.user_id,
            channel_id=place.channel_id or "",
        )
        session.merge(row)


async def place_of_conversation(database: Database, guild_id: str | None, key: str) -> Place | None:
    """Return where the conversation `key` goes on, or None if it has no message in a chat.

    A private conversation goes on in direct messages.
    """
    last = await database.read(lambda session: last_message(session, key))
    if last is None:
        return None
    if last.is_private:
        return Place(guild_id=guild_id, channel_id=None, user_id=last.user_id)
    return Place(guild_id=guild_id, channel_id=last.channel_id)


async def conversation_of(database: Database, message_id: int) -> str | None:
    """Return the key of the public conversation that a message is part of, if any.

    A thread has the id of the message that it was opened on, so this finds a thread's too.
    """
    row = await database.read(lambda session: session.get(ChatMessageRow, str(message_id)))
    return row.conversation if row and not row.is_private else None


async def already_in_conversations(database: Database, message_ids: Iterable[int]) -> set[int]:
    """Return those of `message_ids` that are part of a conversation already."""
    query = select(ChatMessageRow.id).where(ChatMessageRow.id.in_(list(map(str, message_ids))))
    return await database.read(lambda session: set(map(int, session.scalars(query))))


async def recent_conversation(database: Database, caller: Caller, *, private: bool) -> str | None:
    """Return the key of the conversation that the caller last spoke in, in their channel.

    `private` chooses between their private and their public conversations. Return None if they
    have not spoken in one within `PAUSE`.
    """
    query = (
        select(ChatMessageRow.conversation)
        .filter_by(channel_id=caller.channel_id, user_id=caller.user_id, is_private=private)
        .where(ChatMessageRow.created_at > datetime.now(UTC) - PAUSE)
        .order_by(ChatMessageRow.created_at.desc())
        .limit(1)
    )
    return await database.read(lambda session: session.scalar(query))


async def move_conversation(database: Database, key: str, thread_id: int) -> None:
    """Note that the conversation `key` goes on in a thread."""
    change = update(ChatMessageRow).filter_by(conversation=key).values(channel_id=str(thread_id))
    await database.write(lambda session: session.execute(change))


async def is_listening(database: Database, thread_id: int) -> bool:
    """Return whether every message in the thread is meant for the bot."""
    if not database.exists:
        return False
    row = await database.read(lambda session: session.get(ListeningThreadRow, str(thread_id)))
    return row is not None


async def set_listening(database: Database, caller: Caller, *, on: bool) -> None:
    """Have the bot answer every message in the caller's thread or, unless `on`, stop doing so."""

    def change(session: Session) -> None:
        session.query(ListeningThreadRow).filter_by(id=caller.channel_id).delete()
        if on:
            owner = {"guild_id": caller.guild_id, "user_id": caller.user_id}
            session.add(ListeningThreadRow(id=caller.channel_id, **owner))

    await database.write(change)
