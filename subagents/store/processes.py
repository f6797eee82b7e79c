"""The processes that take turns or carry out pipelines, with their signs of life."""

from sqlalchemy import Double
from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, kept_as


class ProcessRow(Base):
    """A process, which counts as alive for as long as it renews this row."""

    __tablename__ = "processes"
    __table_args__ = kept_as("exempt")

    id: Mapped[str] = mapped_column(primary_key=True)
    is_worker: Mapped[bool]
    # In seconds since 1970, by the database's clock.
    alive_until: Mapped[float] = mapped_column(Double)
