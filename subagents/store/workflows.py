"""Where DBOS keeps its workflows, and under which names."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import make_url

from subagents.settings import Settings
from subagents.store.connection import database_url

APPLICATION = "gofer"
# DBOS's default is a hash of the source, with which an upgrade would strand every run.
WORKFLOW_VERSION = "1"

# The queues that all worker processes share, and the workflow of one test run.
SHARED_TASK_QUEUE = "gofer-tasks"
TEST_QUEUE = "gofer-tests"
TEST_WORKFLOW = "test-run"


def system_database(settings: Settings) -> str:
    """Return the URL of DBOS's database.

    On Postgres that is Gofer's own database. On SQLite it is a second file, which is created here,
    so that DBOS's polling never makes Gofer's writes wait.
    """
    url = database_url(settings)
    if not url.startswith("sqlite"):
        return url
    if settings.database_url:
        gofers_file = Path(make_url(url).database or "")
    else:
        gofers_file = settings.home / "gofer.db"
    file = gofers_file.with_name(f"{gofers_file.stem}-workflows.db")
    if not file.exists():
        file.touch(mode=0o600)
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
    return make_url("sqlite://").set(database=str(file)).render_as_string()
