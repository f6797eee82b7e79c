"""What people have asked Gofer to remember."""

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class NoteRow(Owned, Base):
    """A note for a channel, a server or a workspace."""

    __tablename__ = "notes"
    __table_args__ = kept_as("history")

    # Not a counter, so that an old menu cannot come to delete a newer note.
    id: Mapped[str] = mapped_column(primary_key=True)
    # `server`, `channel:ID`, in the terminal `workspace:PATH`, or `repository:ADDRESS`.
    place: Mapped[str] = mapped_column(index=True)
    author: Mapped[str]
    text: Mapped[str]
