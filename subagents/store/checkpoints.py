"""What each run changed in the workspace. The files as they were before lie in `GOFER_HOME`."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class CheckpointRow(Owned, Base):
    __tablename__ = "checkpoints"
    __table_args__ = kept_as("history", days=lambda _: 7)

    id: Mapped[str] = mapped_column(primary_key=True)
    workspace: Mapped[str]
    author: Mapped[str]
    # By path, the fingerprints before and after. The first is None where no copy could be kept.
    files: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # By a checkout's path, its `GitChange`.
    checkouts: Mapped[dict[str, Any]] = mapped_column(default=dict)
