"""The history of each test that has failed."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "test_histories",
        sa.Column("repository", sa.Text, primary_key=True),
        sa.Column("records", sa.JSON, nullable=False),
        *owned(),
    )
