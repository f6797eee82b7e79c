"""tests/released has the same for a whole home, but only on SQLite."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic.command import upgrade
from alembic.config import Config

from subagents import Engine, load_settings
from subagents.schedules.parsing import read_timetables
from subagents.schedules.records import all_schedules
from subagents.schedules.work import ScheduledWork
from subagents.store.connection import MIGRATIONS, database_url
from subagents.store.subscriptions import SubscriptionRow

SERVED = datetime(2026, 3, 2, 8, 30, tzinfo=UTC)


async def test_a_stand_ups_subscription_becomes_a_schedule_on_postgres(
    postgres, workspace, set_env
):
    options = {"repos": ["api"], "schedule": "Mon, Sun at 09:30", "timezone": "Europe/Berlin"}
    with postgres.database(migrated=False) as url:
        set_env(GOFER_DATABASE_URL=url)
        with sa.create_engine(database_url(load_settings()), poolclass=sa.NullPool).begin() as old:
            config = Config(attributes={"connection": old})
            config.set_main_option("script_location", str(MIGRATIONS))
            upgrade(config, "0013")
            row = {"id": "standup:2", "kind": "standup", "guild_id": "1", "channel_id": "2"}
            old.execute(sa.insert(SubscriptionRow).values(**row, options=options, served_at=SERVED))

        async with Engine(load_settings()) as engine:
            [schedule] = await all_schedules(engine.database)

    assert schedule.work == ScheduledWork("standup", repos=["api"])
    assert [schedule.timetable] == read_timetables(
        "mon,sun 9:30", ZoneInfo("Europe/Berlin"), SERVED
    )
    assert (schedule.fired_to, schedule.covered_to, schedule.channel_id) == (SERVED, SERVED, "2")
