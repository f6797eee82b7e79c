"""Turns and pipelines share one table of living processes."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.rename_table("executors", "processes")
    with op.batch_alter_table("turns") as turns:
        turns.drop_column("alive_at")
