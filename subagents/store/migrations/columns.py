"""Columns that several revisions create. Released revisions use these, so they never change."""

from typing import Any

import sqlalchemy as sa


def owned() -> list[sa.Column[Any]]:
    return [
        sa.Column("guild_id", sa.Text),
        sa.Column("user_id", sa.Text),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
    ]
