import socket
import time
from contextlib import suppress
from pathlib import Path

import typer

from bot.terminal.console.output import print_json, print_result
from bot.terminal.console.session import JsonFlag, read_settings
from bot.terminal.warm.address import folder_in, inside
from bot.terminal.warm.client import IDLE_SECONDS
from subagents.base.errors import GoferError
from subagents.base.locks import is_locked

app = typer.Typer(add_completion=False, help="Show or end the process that keeps errands quick.")

_PATIENCE_SECONDS = 20


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Say whether a warm process is running."""
    found = [
        {"pid": int(lock.read_text() or 0), "ready": lock.with_suffix(".sock").exists()}
        for lock in _held_locks(folder_in(read_settings().home))
    ]
    if as_json:
        return print_json({"running": bool(found), "processes": found})
    for one in found:
        state = "Running" if one["ready"] else "Running, and still loading,"
        idle = f"It exits after {IDLE_SECONDS // 60} idle minutes."
        print_result(f"{state} as process {one['pid']}. {idle}")
    if not found:
        print_result("Not running. The hook starts it, and with GOFER_WARM=true any errand does.")
    return None


@app.command()
def stop() -> None:
    """End the warm process. Commands under way finish, and the next one starts it again."""
    folder = folder_in(read_settings().home)
    locks = _held_locks(folder)
    for lock in locks:
        # No signal: in a home that containers share, the number could be another process's.
        retired = lock.replace(lock.with_suffix(".stopping"))
        with inside(folder), socket.socket(socket.AF_UNIX) as knock, suppress(OSError):
            knock.setblocking(False)
            knock.connect(f"{lock.stem}.sock")
        lock.with_suffix(".sock").unlink(missing_ok=True)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while is_locked(retired):
            if time.monotonic() > deadline:
                raise GoferError(f"Process {retired.read_text()} does not answer. Kill it.")
            time.sleep(0.02)
        retired.unlink(missing_ok=True)
    print_result("Stopped." if locks else "It was not running.")


def _held_locks(folder: Path) -> list[Path]:
    """One for each kind of caller, such as two installations that share a home."""
    if not folder.is_dir():
        return []
    with inside(folder):
        return [lock for lock in sorted(folder.glob("*.lock")) if is_locked(lock)]
