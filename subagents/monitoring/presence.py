"""Which processes are alive, so that the turns and pipelines of a dead one can be told.

One that shares this home folder holds a file lock, which tells at once and never errs, even about
a process that is suspended. Any other is judged by its heartbeat.
"""

import os
import time
from collections.abc import Container
from pathlib import Path

from sqlalchemy import delete, select, text
from sqlalchemy.orm import Session

from subagents.base.errors import CHECK_HOME, GoferError
from subagents.base.locks import LifeLock, is_locked
from subagents.settings import Settings
from subagents.store.processes import ProcessRow

_FOLDER = "executors"


class Presence:
    """One process's signs of life. Its id is never used again."""

    def __init__(self, settings: Settings, *, is_worker: bool = False) -> None:
        self.id = os.urandom(8).hex()
        self.is_worker = is_worker
        self._settings = settings
        self._lock = LifeLock(settings.home / _FOLDER / self.id)

    def arrive(self, session: Session) -> None:
        lock_folder(self._settings)  # For its error, which names the fix.
        self._lock.take()
        session.merge(ProcessRow(id=self.id, is_worker=self.is_worker, alive_until=0))
        self.beat(session)

    def beat(self, session: Session) -> bool:
        """False once another process has taken this one for dead."""
        row = session.get(ProcessRow, self.id)
        if row:
            row.alive_until = _clock(session) + self._settings.worker_timeout
        return row is not None

    def leave(self, session: Session) -> None:
        row = session.get(ProcessRow, self.id)
        if row:
            row.alive_until = 0

    def unlock(self) -> None:
        self._lock.release()


def census(session: Session, settings: Settings) -> tuple[dict[str, bool], list[str]]:
    """Whether each living process is a worker, and the dead ones."""
    living = {}
    dead = []
    now = _clock(session)
    for row in session.scalars(select(ProcessRow)):
        locked = is_locked(settings.home / _FOLDER / row.id)
        if row.alive_until > now if locked is None else locked:
            living[row.id] = row.is_worker
        else:
            dead.append(row.id)
    return living, dead


def is_alive(session: Session, settings: Settings, process: str | None) -> bool:
    return process in census(session, settings)[0]


def remove_dead_processes(
    session: Session, settings: Settings, among: Container[str] | None = None
) -> list[str]:
    """Forget the dead, and say who they were."""
    dead = [one for one in census(session, settings)[1] if among is None or one in among]
    session.execute(delete(ProcessRow).where(ProcessRow.id.in_(dead)))
    for process in dead:
        (settings.home / _FOLDER / process).unlink(missing_ok=True)
    return dead


def lock_folder(settings: Settings) -> Path:
    folder = settings.home / _FOLDER
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise GoferError(f"Cannot write {_FOLDER} ({error.strerror}). {CHECK_HOME}") from None
    return folder


def _clock(session: Session) -> float:
    # Machines may disagree about the time. With SQLite there is only one.
    if session.get_bind().dialect.name == "sqlite":
        return time.time()
    return float(session.execute(text("SELECT extract(epoch FROM clock_timestamp())")).scalar_one())
