"""The cache of answers, bounded in age and size."""

from sqlalchemy.orm import Mapped, mapped_column

from subagents.store.base import Base, Owned, kept_as


class AnswerRow(Owned, Base):
    """A model's answer, kept so that the same prompt need not be paid for again."""

    __tablename__ = "answers"
    __table_args__ = kept_as("history", days=lambda settings: settings.cache_hours / 24)

    key: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str]
    value: Mapped[str]
    size: Mapped[int]
