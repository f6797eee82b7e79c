import asyncio
import pkgutil
from importlib import import_module

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

import subagents.store
from subagents.base.errors import GoferError
from subagents.store.base import Base
from subagents.store.memos import MemoRow


@pytest.fixture
def ready_made_tables():
    """Here every database is really migrated."""


async def test_migrations_make_exactly_the_declared_tables(new_context):
    for module in pkgutil.iter_modules(subagents.store.__path__):
        import_module(f"subagents.store.{module.name}")
    store = (await new_context()).database

    def differences(session):
        options = {"version_table": "gofer_version"}
        migrated = MigrationContext.configure(session.connection(), opts=options)
        return compare_metadata(migrated, Base.metadata)

    assert await store.read(differences) == []


async def test_a_damaged_file_is_named(new_context, set_env, tmp_path):
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/gofer.db").write_text("Not a database. " * 100)
    set_env(GOFER_HOME=tmp_path / "damaged", GOFER_DATABASE_URL="")

    with pytest.raises(GoferError, match="is damaged"):
        await (await new_context()).database.read(lambda session: None)


async def test_writers_take_turns_even_while_the_database_is_being_made(new_context):
    stores = [(await new_context()).database for _ in range(4)]

    def add_next(session):
        total = session.scalar(select(func.count()).select_from(MemoRow))
        session.add(MemoRow(id=str(total), value={}))

    await asyncio.gather(*(store.write(add_next) for store in stores for _ in range(5)))

    ids = await stores[0].read(lambda session: session.scalars(select(MemoRow.id)).all())
    assert sorted(map(int, ids)) == list(range(20))


async def test_one_process_can_migrate_several_databases_at_once(new_context, set_env, tmp_path):
    stores = []
    for number in range(4):
        set_env(GOFER_HOME=tmp_path / f"home{number}", GOFER_DATABASE_URL="")
        stores.append((await new_context()).database)

    def count_memos(session):
        return session.scalar(select(func.count()).select_from(MemoRow))

    assert await asyncio.gather(*(store.read(count_memos) for store in stores)) == [0] * 4


async def test_a_database_from_a_newer_gofer_is_left_alone(new_context):
    store = (await new_context()).database
    await store.write(lambda s: s.execute(text("UPDATE gofer_version SET version_num = '9999'")))

    with pytest.raises(GoferError, match="newer Gofer"):
        await ((await new_context()).database).read(lambda session: None)
