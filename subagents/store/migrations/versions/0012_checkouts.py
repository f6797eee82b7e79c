"""Conversations' checkouts, and test runs."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "checkouts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("conversation", sa.Text, nullable=False, index=True),
        sa.Column("repository", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("channel_id", sa.Text),
        sa.Column("is_in_place", sa.Boolean, nullable=False),
        sa.Column("topic", sa.JSON, nullable=False),
        sa.Column("kilobytes", sa.Integer, nullable=False),
        sa.Column("used_at", sa.DateTime, nullable=False),
        *owned(),
    )
    op.create_table(
        "test_runs",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("result", sa.JSON, nullable=False),
        *owned(),
    )
