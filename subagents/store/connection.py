"""Connecting, migrating and transactions, safe for several processes at once. All of it blocks."""

import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, SQLAlchemyError
from sqlalchemy.orm import Session

from subagents.base.errors import CHECK_HOME, GoferError, UsageError
from subagents.settings import Settings

T = TypeVar("T")

MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_SECONDS = 30
_POSTGRES_LOCK = int.from_bytes(b"gofer", "big")
# Alembic keeps the running migration in global state, so a process can run only one at a time.
_MIGRATING = threading.Lock()


def database_url(settings: Settings) -> str:
    """Return the database's URL for SQLAlchemy, with the driver that Gofer has for Postgres."""
    url = settings.database_url or f"sqlite:///{settings.home / 'gofer.db'}"
    scheme, _, rest = url.partition("://")
    return f"postgresql+psycopg://{rest}" if scheme in ("postgres", "postgresql") else url


class Connections:
    """The pool of connections. The first transaction opens and migrates the database."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._engine: Engine | None = None
        self._opening = threading.Lock()

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()

    def transact(self, work: Callable[[Session], T], asked_at: float | None = None) -> T:
        """Run `work` in a session, and turn a failure of the database into a GoferError.

        Without `asked_at` this is a read. With it, this is a write, which waits for the write lock
        until BUSY_SECONDS after that time.
        """
        try:
            engine = self._open()
            if asked_at is None:
                with engine.connect() as connection, Session(connection) as session:
                    return work(session)
            with engine.begin() as connection, Session(connection) as session:
                _take_write_lock(connection, asked_at + BUSY_SECONDS - time.monotonic())
                result = work(session)
                session.flush()
                return result
        except IntegrityError:
            raise
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            raise GoferError(self._describe_failure(error)) from error

    def _describe_failure(self, error: Exception) -> str:
        """Say why the database cannot be used, and what to do about that."""
        cause = error.orig if isinstance(error, DBAPIError) else error
        reason = getattr(cause, "strerror", None) or str(cause).partition("\n")[0]
        if "is locked" in reason:
            fix = "Another process is holding it. Try again."
        elif self._settings.database_url:
            fix = "Check GOFER_DATABASE_URL."
        elif type(cause) is sqlite3.DatabaseError:
            fix = "gofer.db in GOFER_HOME is damaged. Restore it from a backup."
        else:
            fix = CHECK_HOME
        return f"Cannot use the database ({reason}). {fix}"

    def _open(self) -> Engine:
        with self._opening:
            if self._engine is None:
                engine = _connect(self._settings)
                migrate(engine)
                self._engine = engine
            return self._engine


def _connect(settings: Settings) -> Engine:
    """Make SQLAlchemy's engine. The default SQLite file is created, for its owner only."""
    try:
        url = make_url(database_url(settings))
        if url.get_backend_name() != "sqlite":
            return create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except (ArgumentError, ImportError, ValueError):
        raise UsageError(
            "GOFER_DATABASE_URL must look like postgresql://user:password@host/name "
            "or sqlite:///path."
        ) from None
    if not settings.database_url:
        file = settings.home / "gofer.db"
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Only a new file is touched: closing any descriptor drops this process's SQLite locks.
        if not file.exists():
            file.touch(mode=0o600)
        url = url.set(database=str(file), query={})
    # The connection that was used last still has its pages in memory.
    engine = create_engine(
        url, connect_args={"timeout": BUSY_SECONDS}, hide_parameters=True, pool_use_lifo=True
    )
    event.listen(engine, "connect", _tune_sqlite)
    return engine


def _tune_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    """Set up a new SQLite connection, with a write-ahead log and foreign keys."""
    connection.isolation_level = None  # Transactions begin in `_take_write_lock`.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:  # This one statement ignores the busy timeout.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _take_write_lock(connection: Connection, patience: float = BUSY_SECONDS) -> None:
    """Take the database's one write lock until the transaction ends.

    SQLite waits for the lock for `patience` seconds at most.
    """
    driver = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        driver.execute(f"PRAGMA busy_timeout={max(patience, 0) * 1000:.0f}")
        try:
            driver.execute("BEGIN IMMEDIATE")
        finally:
            driver.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")
    else:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRES_LOCK})")


def migrate(engine: Engine) -> None:
    """Bring the database up to the newest revision, or refuse one that a newer Gofer wrote."""
    # Revisions are numbered like their files, so an up-to-date database never loads Alembic.
    revisions = sorted(path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    # The first look takes no lock, so that a reader waits for no writer.
    with engine.connect() as connection:
        if _revision(connection) == revisions[-1]:
            return
    with engine.begin() as connection:
        _take_write_lock(connection)
        current = _revision(connection)
        if current and current not in revisions:
            raise GoferError("The database was written by a newer Gofer. Upgrade this one.")
        from alembic.command import upgrade
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with _MIGRATING:
            upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    """Return the database's revision, or None if the database is new."""
    query = text("SELECT version_num FROM gofer_version")
    return connection.scalar(query) if inspect(connection).has_table("gofer_version") else None
