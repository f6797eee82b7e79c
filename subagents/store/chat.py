"""Where in Discord conversations take place. What was said is in `turns`."""

from sqlalchemy.orm import Mapped, mapped_column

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
    __tablename__ = "listening_threads"
    __table_args__ = kept_as("configuration")

    id: Mapped[str] = mapped_column(primary_key=True)
