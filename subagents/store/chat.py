"""Where in Discord conversations take place. What was said is in `turns`."""

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class ChatMessageRow(Owned, Base):
    """A message of a turn, the bot's too. It belongs to whoever took the turn."""

    __tablename__ = "chat_messages"
    __table_args__ = kept_as("history")

    id: Mapped[str] = mapped_column(primary_key=True)
    conversation: Mapped[str] = mapped_column(index=True)
    # Where the conversation goes on, which is the thread once it has moved to one.
    channel_id: Mapped[str] = mapped_column(index=True)
    is_private: Mapped[bool]


class ListeningThreadRow(Owned, Base):
    """A thread in which the bot answers every message."""

    __tablename__ = "listening_threads"
    __table_args__ = kept_as("configuration")

    id: Mapped[str] = mapped_column(primary_key=True)


def last_message(session: Session, conversation: str) -> ChatMessageRow | None:
    """Return a conversation's latest message, which tells where the conversation goes on."""
    query = select(ChatMessageRow).filter_by(conversation=conversation)
    return session.scalar(query.order_by(ChatMessageRow.created_at.desc()).limit(1))
