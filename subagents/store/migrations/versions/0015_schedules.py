"""Schedules, which the stand-up's subscriptions become."""

import os

import sqlalchemy as sa
from alembic import op

from subagents.store.migrations.columns import owned

revision = "0015"
down_revision = "0014"

_DAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")
_KEPT = ("channel_id", "parent_channel_id", "guild_id", "user_id", "created_at")


def upgrade() -> None:
    schedules = op.create_table(
        "schedules",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("channel_id", sa.Text, nullable=False),
        sa.Column("parent_channel_id", sa.Text),
        sa.Column("job", sa.JSON, nullable=False),
        sa.Column("cron", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("words", sa.Text, nullable=False),
        sa.Column("fired_to", sa.DateTime, nullable=False),
        sa.Column("covered_to", sa.DateTime, nullable=False),
        sa.Column("host", sa.Text),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("paused_at", sa.DateTime),
        *owned(),
    )
    connection = op.get_bind()
    subscriptions = sa.Table("subscriptions", sa.MetaData(), autoload_with=connection)
    is_standup = subscriptions.c.kind == "standup"
    for old in connection.execute(subscriptions.select().where(is_standup)).mappings().all():
        words = old["options"]["schedule"]  # As in `Mon, Thu at 09:30`.
        names, _, clock = words.partition(" at ")
        hour, minute = map(int, clock.split(":"))
        days = ",".join(str(_DAYS.index(name)) for name in names.split(", "))
        connection.execute(
            schedules.insert().values(
                id=os.urandom(4).hex(),
                job={"kind": "standup", "repos": old["options"].get("repos")},
                cron=f"{minute} {hour} * * {days}",
                timezone=old["options"]["timezone"],
                words=words,
                fired_to=old["served_at"],
                covered_to=old["served_at"],
                failures=0,
                **{name: old[name] for name in _KEPT},
            )
        )
    connection.execute(subscriptions.delete().where(is_standup))
