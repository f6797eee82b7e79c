"""Each repository's open pull requests, as its forge last told them."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from subagents.store.base import Base, Owned, kept_as


class BoardRow(Owned, Base):
    """One repository's open pull requests.

    Every reading writes the row anew, so it ages out only once its repository is gone.
    """

    __tablename__ = "boards"
    __table_args__ = kept_as("history", days=lambda _: 7)

    # `mirror:ID` or `checkout:NAME`.
    repository: Mapped[str] = mapped_column(primary_key=True)
    # A `PullBoard`, as JSON.
    content: Mapped[str]


def boards_of(session: Session, repositories: Collection[str]) -> dict[str, str]:
    """Return each stored board as JSON, by the key of its repository."""
    query = select(BoardRow.repository, BoardRow.content).where(
        BoardRow.repository.in_(repositories)
    )
    return {row.repository: row.content for row in session.connection().execute(query)}
