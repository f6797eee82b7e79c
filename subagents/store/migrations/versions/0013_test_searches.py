"""The tally of a tree's test runs, and searches that are under way."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("test_runs", sa.Column("tally", sa.JSON))
    op.create_table(
        "pending_searches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("address", sa.JSON, nullable=False),
        *owned(),
    )
