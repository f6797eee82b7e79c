"""The turns of conversations, and their summaries."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "turns",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("conversation", sa.Text, nullable=False, index=True),
        sa.Column("workspace", sa.Text, nullable=False),
        sa.Column("sight", sa.JSON, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("reply", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("error", sa.Text),
        sa.Column("usage", sa.JSON, nullable=False),
        sa.Column("messages", sa.JSON, nullable=False),
        sa.Column("process", sa.Text, nullable=False),
        sa.Column("alive_at", sa.DateTime, nullable=False),
        sa.Column("place", sa.JSON),
        *owned(),
    )
    op.create_table(
        "summaries",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("conversation", sa.Text, nullable=False, index=True),
        sa.Column("turns", sa.JSON, nullable=False),
        sa.Column("sight", sa.JSON, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        *owned(),
    )
