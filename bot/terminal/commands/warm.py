"""`gofer warm`, which shows or stops the warm process."""

import socket
import time
from contextlib import suppress
from pathlib import Path

import typer

from bot.terminal.console.output import print_json, print_result
from bot.terminal.console.session import JsonFlag, read_settings
from bot.terminal.warm.address import WorkingIn, warm_folder
from bot.terminal.warm.starting import IDLE_SECONDS
from subagents.base.errors import GoferError
from subagents.base.locks import is_locked

app = typer.Typer(add_completion=False, help="Show or end the process that keeps errands quick.")

_STOP_TIMEOUT_SECONDS = 20
_POLL_SECONDS = 0.02


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Say whether a warm process is running."""
    processes = [
        {"pid": int(lock.read_text() or 0), "ready": lock.with_suffix(".sock").exists()}
        for lock in _held_locks(Path(warm_folder(read_settings().home)))
    ]
    if as_json:
        print_json({"running": bool(processes), "processes": processes})
        return
    for process in processes:
        state = "Running" if process["ready"] else "Running, and still loading,"
        idle = f"It exits after {IDLE_SECONDS // 60} idle minutes."
        print_result(f"{state} as process {process['pid']}. {idle}")
    if not processes:
        print_result("Not running. The hook starts it, and so does a command at a terminal.")


@app.command()
def stop() -> None:
    """End the warm process. Commands under way finish, and the next one starts it again."""
    locks = _held_locks(Path(warm_folder(read_settings().home)))
    for lock in locks:
        _stop_process(lock)
    print_result("Stopped." if locks else "It was not running.")


def _stop_process(lock: Path) -> None:
    """Stop a warm process by taking away its lock file, and wait until it has exited.

    No signal is sent: in a home that containers share, the pid could be another process's.
    """
    moved_lock = lock.replace(lock.with_suffix(".stopping"))
    # A connection wakes the process, which then sees that its lock file is gone.
    with WorkingIn(lock.parent), socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.setblocking(False)
        connection.connect(f"{lock.stem}.sock")
    lock.with_suffix(".sock").unlink(missing_ok=True)
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    while is_locked(moved_lock):
        if time.monotonic() > deadline:
            raise GoferError(f"Process {moved_lock.read_text()} does not answer. Kill it.")
        time.sleep(_POLL_SECONDS)
    moved_lock.unlink(missing_ok=True)


def _held_locks(folder: Path) -> list[Path]:
    """Return the lock file of each running warm process.

    There can be several, such as for two installations that share a home.
    """
    if not folder.is_dir():
        return []
    with WorkingIn(folder):
        return [lock for lock in sorted(folder.glob("*.lock")) if is_locked(lock)]
