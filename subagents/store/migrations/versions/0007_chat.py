"""Which conversation a message belongs to, and the threads where everything is answered."""

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "chat_messages",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("conversation", sa.Text, nullable=False, index=True),
        sa.Column("channel_id", sa.Text, nullable=False, index=True),
        sa.Column("is_private", sa.Boolean, nullable=False),
        *owned(),
    )
    op.create_table("listening_threads", sa.Column("id", sa.Text, primary_key=True), *owned())
