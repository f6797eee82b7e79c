"""Channels' subscriptions to the radar and the stand-up."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "subscriptions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("channel_id", sa.Text, nullable=False),
        sa.Column("parent_channel_id", sa.Text),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("served_at", sa.DateTime, nullable=False),
        *owned(),
    )
    op.create_table(
        "radar_alerts",
        sa.Column(
            "subscription_id",
            sa.Text,
            sa.ForeignKey("subscriptions.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("repo", sa.Text, primary_key=True),
        sa.Column("pair", sa.Text, primary_key=True),
        sa.Column("facts", sa.JSON, nullable=False),
        sa.Column("message_id", sa.Text),
        sa.Column("claimed_at", sa.DateTime, nullable=False),
    )
