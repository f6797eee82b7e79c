"""A fresh database for each test: SQLite, or with `--postgres` a real Postgres on loopback."""

import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from subagents.settings import Settings
from subagents.store.connection import migrate


def find_programs():
    """Return the folder that holds `initdb`, which Debian keeps off the PATH."""
    debians = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debians, default=None)
    if initdb is None:
        return None
    return Path(initdb).parent


class Postgres:
    def __init__(self, port, password):
        self._server = f"postgresql://gofer:{password}@127.0.0.1:{port}"
        self._numbers = itertools.count()
        self._execute("CREATE DATABASE migrated")
        self._migrate(f"{self._server}/migrated")

    @contextmanager
    def database(self, *, migrated=True):
        """Give the URL of a new database. Copying a migrated one is quicker than migrating."""
        name = f"test_{next(self._numbers)}"
        template = "migrated" if migrated else "template0"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield f"{self._server}/{name}"
        finally:
            self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(f"{self._server}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def _migrate(self, url):
        from subagents.store.database import Database

        store = Database(Settings(workspace=Path(), home=Path(), database_url=url))
        loop = asyncio.new_event_loop()
        loop.run_until_complete(store.read(lambda session: None))
        loop.close()
        store.close()


@contextmanager
def running_postgres():
    programs = find_programs()
    password = os.urandom(12).hex()
    # Postgres refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="gofer-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        login = ("--username=gofer", "--auth=password", "--pwfile=password")
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = f"-h 127.0.0.1 -p {port} -k '' -N 300 -c fsync=off -c full_page_writes=off"
        run("pg_ctl", "start", "--log=log", f"--options={options}")
        try:
            yield Postgres(port, password)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        pytest.skip("Postgres is not installed (Debian: apt-get install postgresql).")
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres, workspace, monkeypatch):
    """Put this test on a fresh Postgres database, with or without `--postgres`."""
    with postgres.database() as url:
        monkeypatch.setenv("GOFER_DATABASE_URL", url)
        yield url


@pytest.fixture(autouse=True)
def chosen_database(request):
    if request.config.getoption("--postgres"):
        request.getfixturevalue("postgres_url")


@cache
def _empty_tables():
    engine = create_engine("sqlite://")
    migrate(engine)
    with closing(engine.raw_connection()) as opened:
        dump = list(opened.iterdump())
    engine.dispose()
    return [statement for statement in dump if statement.startswith(("CREATE", "INSERT"))]


@pytest.fixture(autouse=True)
def ready_made_tables(monkeypatch):
    """A new SQLite database gets what the migrations made once. Any other is really migrated."""

    def fill_and_migrate(engine):
        if engine.dialect.name == "sqlite":
            with engine.begin() as opened:
                opened.exec_driver_sql("BEGIN IMMEDIATE")
                if not opened.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
                    for statement in tables:
                        opened.exec_driver_sql(statement)
        migrate(engine)

    tables = _empty_tables()
    monkeypatch.setattr("subagents.store.connection.migrate", fill_and_migrate)
