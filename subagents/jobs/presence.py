"""Which processes are alive, so that the work of a dead one can be resumed.

A process that shares this home folder holds a file lock, which tells at once and never errs, even
about a process that is suspended. Any other is judged by its heartbeat.
"""

import asyncio
import contextvars
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sqlalchemy import delete, select, text
from sqlalchemy.orm import Session

from subagents.base.concurrency import cancel_all
from subagents.base.errors import CHECK_HOME, GoferError
from subagents.base.locks import ProcessLock, is_locked
from subagents.engine import Engine, per_engine
from subagents.settings import Settings
from subagents.store.database import Database
from subagents.store.processes import ProcessRow

T = TypeVar("T")

_FOLDER = "executors"
_HEARTBEATS_PER_TIMEOUT = 4


class Presence:
    """One process's signs of life: its lock file and its heartbeat. Its id is never used again."""

    def __init__(self, settings: Settings, *, is_worker: bool = False) -> None:
        self.id = os.urandom(8).hex()
        self.is_worker = is_worker
        self._settings = settings
        self._lock = ProcessLock(settings.home / _FOLDER / self.id)

    def register(self, session: Session) -> None:
        """Count this process among the living."""
        lock_folder(self._settings)  # This makes the folder, or raises an error that names the fix.
        self._lock.take()
        alive_until = _database_time(session) + self._settings.worker_timeout
        session.merge(ProcessRow(id=self.id, is_worker=self.is_worker, alive_until=alive_until))

    def renew_heartbeat(self, session: Session) -> bool:
        """Renew the heartbeat, and return False if another process has taken this one for dead."""
        row = session.get(ProcessRow, self.id)
        if row is None:
            return False
        row.alive_until = _database_time(session) + self._settings.worker_timeout
        return True

    def leave(self, session: Session) -> None:
        """End the heartbeat at once."""
        row = session.get(ProcessRow, self.id)
        if row:
            row.alive_until = 0

    def unlock(self) -> None:
        self._lock.release()


class ThisProcess:
    """The presence under which an engine holds turns and jobs, from its first one until it ends."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._presence = Presence(settings)
        self.id = self._presence.id
        self._has_registered = False
        self._heartbeat: asyncio.Task[None] | None = None

    async def write(self, change: Callable[[Session], T]) -> T:
        """Make a change that names this process, which from then on counts as alive."""

        def register_and_change(session: Session) -> T:
            self._presence.register(session)
            return change(session)

        self._has_registered = True
        # Only a shared database has readers that cannot see this process's lock file.
        if self._settings.database_url and self._heartbeat is None:
            # The heartbeat gets empty context variables, since it outlives this request.
            self._heartbeat = contextvars.Context().run(asyncio.create_task, self._keep_beating())
        return await self._database.write(register_and_change)

    async def aclose(self) -> None:
        if self._heartbeat:
            await cancel_all([self._heartbeat])
        self._presence.unlock()
        if self._has_registered:
            with suppress(GoferError):  # If the database is down, the heartbeat expires by itself.
                await self._database.write(self._remove_row)

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(self._settings.worker_timeout / _HEARTBEATS_PER_TIMEOUT)
            with suppress(GoferError):
                await self._database.write(self._presence.register)

    def _remove_row(self, session: Session) -> None:
        session.execute(delete(ProcessRow).filter_by(id=self.id))


@per_engine
def this_process(engine: Engine) -> ThisProcess:
    return ThisProcess(engine.settings, engine.database)


def living_processes(session: Session, settings: Settings) -> dict[str, bool]:
    """Return the id of each living process, with whether it is a worker."""
    now = _database_time(session)
    rows = session.scalars(select(ProcessRow))
    return {row.id: row.is_worker for row in rows if _is_alive(row, settings, now)}


def dead_processes(session: Session, settings: Settings) -> list[str]:
    now = _database_time(session)
    rows = session.scalars(select(ProcessRow))
    return [row.id for row in rows if not _is_alive(row, settings, now)]


def remove_dead_processes(session: Session, settings: Settings) -> list[str]:
    """Delete the rows and lock files of dead processes, and return their ids."""
    dead = dead_processes(session, settings)
    session.execute(delete(ProcessRow).where(ProcessRow.id.in_(dead)))
    for process in dead:
        (settings.home / _FOLDER / process).unlink(missing_ok=True)
    return dead


def lock_folder(settings: Settings) -> Path:
    """Return the folder of the processes' lock files, and make it if need be."""
    folder = settings.home / _FOLDER
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise GoferError(
            f"Gofer cannot create GOFER_HOME/{_FOLDER}, the folder for its lock files "
            f"({error.strerror}). {CHECK_HOME}"
        ) from None
    return folder


def _is_alive(row: ProcessRow, settings: Settings, now: float) -> bool:
    """Judge a process by its lock file or, if that is not on this machine, by its heartbeat."""
    holds_lock = is_locked(settings.home / _FOLDER / row.id)
    if holds_lock is None:
        return row.alive_until > now
    return holds_lock


def _database_time(session: Session) -> float:
    """Return the seconds since 1970 by the database's clock, since machines may disagree."""
    if session.get_bind().dialect.name == "sqlite":
        return time.time()
    return float(session.execute(text("SELECT extract(epoch FROM clock_timestamp())")).scalar_one())
