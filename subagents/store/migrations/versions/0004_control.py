"""Budgets, the rate limit, servers' settings and the audit log."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "spending",
        sa.Column("account", sa.Text, primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("usd", sa.Double, nullable=False),
        *owned(),
    )
    op.create_table(
        "reservations",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, primary_key=True),
        sa.Column("usd", sa.Double, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        *owned(),
    )
    op.create_table("starts", sa.Column("id", sa.Text, primary_key=True), *owned())
    op.create_table(
        "rules",
        *owned(),
        sa.Column("target", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("value", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("guild_id", "target", "name"),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("channel_id", sa.Text),
        sa.Column("by_user_id", sa.Text),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("target", sa.Text),
        sa.Column("detail", sa.Text, nullable=False),
        *owned(),
    )
