"""The audit log keeps names beside its ids."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("audit", sa.Column("user_name", sa.Text))
    op.add_column("audit", sa.Column("by_user_name", sa.Text))
    op.add_column("audit", sa.Column("names", sa.JSON))
