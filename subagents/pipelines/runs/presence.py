"""Which executors are alive, which DBOS leaves to its users.

One that shares this home folder holds a file lock, which tells at once and never errs, even about
a process that is suspended. Any other is judged by its heartbeat.
"""

import fcntl
import os
import time
from pathlib import Path

from sqlalchemy import delete, select, text
from sqlalchemy.orm import Session

from subagents.errors import GoferError
from subagents.files import read_regular
from subagents.locks import LifeLock, is_locked
from subagents.settings import Settings
from subagents.store.pipelines import ExecutorRow
from subagents.text import readable


class Presence:
    """One executor's signs of life. Its id is never used again."""

    def __init__(self, settings: Settings, *, is_worker: bool) -> None:
        self.id, self.is_worker = os.urandom(8).hex(), is_worker
        self._settings = settings
        self._lock = LifeLock(settings.home / "executors" / self.id)

    def arrive(self, session: Session) -> None:
        _folder(self._settings)  # For its error, which names the fix.
        self._lock.take()
        session.add(ExecutorRow(id=self.id, is_worker=self.is_worker, alive_until=0))
        self.beat(session)

    def beat(self, session: Session) -> bool:
        """False once another executor has taken this one for dead."""
        if row := session.get(ExecutorRow, self.id):
            row.alive_until = _clock(session) + self._settings.worker_timeout
        return row is not None

    def leave(self, session: Session) -> None:
        if row := session.get(ExecutorRow, self.id):
            row.alive_until = 0

    def unlock(self) -> None:
        self._lock.release()


def census(session: Session, settings: Settings) -> tuple[dict[str, bool], list[str]]:
    """Whether each living executor is a worker, and the dead ones."""
    living, dead, now = {}, [], _clock(session)
    for row in session.scalars(select(ExecutorRow)):
        locked = is_locked(settings.home / "executors" / row.id)
        if row.alive_until > now if locked is None else locked:
            living[row.id] = row.is_worker
        else:
            dead.append(row.id)
    return living, dead


def is_alive(session: Session, settings: Settings, executor: str | None) -> bool:
    return executor in census(session, settings)[0]


def bury(session: Session, settings: Settings) -> list[str]:
    """Forget the dead, and say who they were."""
    dead = census(session, settings)[1]
    session.execute(delete(ExecutorRow).where(ExecutorRow.id.in_(dead)))
    for executor in dead:
        (settings.home / "executors" / executor).unlink(missing_ok=True)
    return dead


def site_of(settings: Settings) -> tuple[str, ...]:
    """Processes with one of these marks in common see the same working trees.

    The home folder's outlasts a reboot or a new container. The kernel's holds for any home.
    """
    file = _folder(settings) / "site"
    with open(os.open(file, os.O_CREAT | os.O_RDWR, 0o600), "r+") as site:
        fcntl.flock(site, fcntl.LOCK_EX)
        if not (home := site.read()):
            site.write(home := os.urandom(8).hex())
    marks = [home]
    if boot := read_regular("/proc/sys/kernel/random/boot_id"):
        folder = settings.workspace.stat()
        marks.append(f"{boot.decode().strip()}:{folder.st_dev}:{folder.st_ino}")
    return tuple(f"{mark}:{readable(str(settings.workspace))}" for mark in marks)


def _folder(settings: Settings) -> Path:
    folder = settings.home / "executors"
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise GoferError(f"Cannot write in GOFER_HOME ({error.strerror}). Check it.") from None
    return folder


def _clock(session: Session) -> float:
    # Machines may disagree about the time. With SQLite there is only one.
    if session.get_bind().dialect.name == "sqlite":
        return time.time()
    return float(session.execute(text("SELECT extract(epoch FROM clock_timestamp())")).scalar_one())
