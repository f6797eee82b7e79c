"""What runs changed in the workspace, so that it can be undone."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "checkpoints",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("workspace", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("files", sa.JSON, nullable=False),
        sa.Column("checkouts", sa.JSON, nullable=False),
        *owned(),
    )
