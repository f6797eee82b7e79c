import os
import subprocess
from datetime import date, datetime, timedelta
from itertools import count

import pytest
from sqlalchemy import JSON, insert, select

from subagents.admin.retention import Retention
from subagents.base.errors import GoferError
from subagents.store.base import now
from subagents.store.erasure import all_tables, lifetime_of
from subagents.store.memos import MemoRow
from subagents.store.mirrors import BindingRow
from tests.support.spending import MEMBER, ask, costing

_numbers = count(1)


def tables(*kinds):
    return [
        table for table in all_tables() if lifetime_of(table).kind in kinds and "user_id" in table.c
    ]


def add_row(session, table, **given):
    """A row of any table, with made-up values and the parents that it needs."""
    values = {}
    for key in table.foreign_key_constraints:
        parent = add_row(session, key.referred_table, **given)
        values |= {item.parent.name: parent[item.column.name] for item in key.elements}
    for column in table.c:
        kind = getattr(column.type, "impl_instance", column.type)
        samples = {datetime: now(), date: now().date(), bool: True, bytes: b"x"}
        if column.name in given:
            values[column.name] = given[column.name]
        elif isinstance(kind, JSON):
            values[column.name] = {}
        elif column.name not in values:
            made = samples.get(kind.python_type) or kind.python_type(next(_numbers))
            values[column.name] = made
    session.connection().execute(insert(table), values)
    return values


@pytest.fixture
async def context(new_context):
    return await new_context(user_id="operator")


async def fill(context, **given):
    owned = tables("history", "personal", "configuration")
    database = context.database
    await database.write(lambda session: [add_row(session, table, **given) for table in owned])


async def owners(context, table):
    query = select(table.c.guild_id, table.c.user_id).where(table.c.guild_id.is_not(None))
    database = context.database
    return await database.read(lambda session: {tuple(row) for row in session.execute(query)})


def test_every_table_says_how_long_it_is_kept():
    for table in all_tables():
        assert "lifetime" in table.info, f"{table.name} needs kept_as(): see store/base.py"
        kind, columns = lifetime_of(table).kind, set(table.c.keys())
        if kind == "exempt":
            cascades = any(key.ondelete == "CASCADE" for key in table.foreign_keys)
            assert cascades or not columns & {"guild_id", "user_id"}, f"{table.name} has owners"
        elif kind == "configuration":
            assert "guild_id" in columns, f"{table.name} needs a guild_id"
        else:
            assert columns >= {"guild_id", "user_id", "created_at"}, f"{table.name} needs Owned"
        emptied = [column for column in table.c if column.name.endswith("_user_id")]
        emptied += [table.c.user_id] if kind == "configuration" and "user_id" in columns else []
        assert all(column.nullable for column in emptied), f"{table.name} cannot forget a user"


async def test_forgetting_a_user_in_a_server_leaves_everyone_else_and_the_configuration(context):
    for guild_id, user_id in (("10", "1"), ("10", "2"), ("11", "1")):
        await fill(context, guild_id=guild_id, user_id=user_id, by_user_id="1")
    whom = {"guild_id": "10", "user_id": "1"}

    counted = await context.engine.retention.forget(context, **whom, confirmed=False)
    assert await context.engine.retention.forget(context, **whom, confirmed=True) == counted

    for table in tables("history", "personal"):
        assert await owners(context, table) == {("10", "2"), ("11", "1")}, table.name
    for table in tables("configuration"):
        assert await owners(context, table) == {("10", None), ("10", "2"), ("11", "1")}, table.name
    assert counted["audit"] == 2  # Their own entry, and the one where they were the approver.


async def test_forgetting_a_server_leaves_only_the_others(context):
    for guild_id in ("10", "11"):
        await fill(context, guild_id=guild_id, user_id="1")

    await context.engine.retention.forget(context, guild_id="10", user_id=None, confirmed=True)

    for table in tables("history", "personal", "configuration"):
        assert await owners(context, table) == {("11", "1")}, table.name


async def test_a_table_with_no_users_still_goes_with_its_server(context):
    database = context.database
    await database.write(lambda session: add_row(session, BindingRow.__table__, guild_id="10"))

    for user_id, erased in (("1", {}), (None, {"bindings": 1})):
        whom = {"guild_id": "10", "user_id": user_id}
        assert await context.engine.retention.forget(context, **whom, confirmed=True) == erased


async def test_only_history_ages_out(context):
    await fill(context, guild_id="10", user_id="old", created_at=now() - timedelta(days=91))
    await fill(context, guild_id="10", user_id="new")

    await context.engine.retention.sweep()

    for table in tables("history"):
        assert await owners(context, table) == {("10", "new")}, table.name
    for table in tables("personal", "configuration"):
        assert await owners(context, table) == {("10", "old"), ("10", "new")}, table.name


async def test_commands_sweep_at_most_once_an_hour(context):
    await fill(context, guild_id="10", user_id="old", created_at=now() - timedelta(days=91))
    for _ in range(2):
        await context.engine.retention.sweep_if_due()
    assert await owners(context, MemoRow.__table__)

    os.utime(context.settings.home / "swept", (0, 0))
    await context.engine.retention.sweep_if_due()

    assert not await owners(context, MemoRow.__table__)


async def test_rows_stay_until_their_files_are_gone(context):
    await fill(context, guild_id="10", user_id="1")
    seen = []

    async def cleanup(row):
        seen.append(row.user_id)
        if len(seen) == 1:
            raise GoferError("The disk is read only.")

    retention = Retention(context.settings, context.database, {"memos": cleanup})
    whom = {"guild_id": None, "user_id": "1", "confirmed": True}
    with pytest.raises(GoferError, match="read only"):
        await retention.forget(context, **whom)

    assert (await retention.forget(context, **whom))["memos"] == 1
    assert seen == ["1", "1"]


@pytest.mark.sqlite
async def test_what_was_forgotten_is_not_left_in_the_files(model, new_context):
    context = await new_context(**MEMBER)
    model.will(costing(0.001))
    await ask(context, content="The launch is on Friday.")

    def on_disk():
        # Another process reads them: closing the file here would drop this one's locks.
        return (
            subprocess.run(["grep", "-rq", "launch is on", context.settings.home]).returncode == 0
        )

    assert on_disk()
    await context.engine.retention.forget(context, guild_id=None, user_id="1", confirmed=True)
    assert not on_disk()
