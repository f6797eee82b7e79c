"""Open pull requests as last read, and members who want no pings."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "boards",
        sa.Column("repository", sa.Text, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
        *owned(),
    )
    op.create_table("mutes", sa.Column("id", sa.Integer, primary_key=True), *owned())
