"""What people have asked Gofer to remember."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "notes",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("place", sa.Text, nullable=False, index=True),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        *owned(),
    )
