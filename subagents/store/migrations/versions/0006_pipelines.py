"""Pipeline runs, their tasks and their executors."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "pipeline_runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("round", sa.Integer, nullable=False),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("changes", sa.Integer, nullable=False),
        sa.Column("finished_at", sa.DateTime),
        sa.Column("address", sa.Text),
        sa.Column("files", sa.JSON, nullable=False),
        *owned(),
    )
    run = sa.ForeignKey("pipeline_runs.id", ondelete="CASCADE")
    op.create_table(
        "pipeline_tasks",
        sa.Column("run_id", sa.Text, run, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("active_form", sa.Text, nullable=False),
        sa.Column("after", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("executor", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("could_write", sa.Boolean, nullable=False),
        sa.Column("outcome", sa.JSON, nullable=False),
    )
    op.create_table(
        "executors",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("is_worker", sa.Boolean, nullable=False),
        sa.Column("alive_until", sa.Double, nullable=False),
    )
