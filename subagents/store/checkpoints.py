"""What each run changed in the workspace. The files as they were before lie in `GOFER_HOME`."""

from typing import Any

from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class CheckpointRow(Owned, Base):
    """The changes of one run, as far as undoing them needs."""

    __tablename__ = "checkpoints"
    __table_args__ = kept_as("history", days=lambda _: 7)

    id: Mapped[str] = mapped_column(primary_key=True)
    workspace: Mapped[str]
    author: Mapped[str]
    # By path, the fingerprints before and after. Where it cannot come back, the first is None,
    # and a third item gives the reason.
    files: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # By a checkout's path, its position before and after, and the refs that were moved or deleted.
    checkouts: Mapped[dict[str, Any]] = mapped_column(default=dict)


def workspace_of(session: Session, id: str) -> str | None:
    """Return the workspace of the checkpoint `id`, or None if there is no such checkpoint."""
    row = session.get(CheckpointRow, id)
    return row.workspace if row else None
