"""Mirrors, bindings and links."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "mirrors",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("is_private", sa.Boolean, nullable=False),
        *owned(),
    )
    op.create_table(
        "bindings",
        sa.Column("guild_id", sa.Text, primary_key=True),
        sa.Column("channel_id", sa.Text, primary_key=True),
        sa.Column("repository", sa.Text, primary_key=True),
    )
    op.create_table(
        "links",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("identity", sa.Text, nullable=False),
        *owned(),
    )
