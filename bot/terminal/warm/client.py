"""Handing a command to the warm process. Whatever this imports, every command waits for."""

import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from bot.terminal.warm.address import (
    READY,
    is_same_user,
    process_fingerprint,
    start_variables,
    warm_folder,
    working_in,
)
from subagents.base.errors import GoferError
from subagents.settings import Settings, load_settings

WARM_COMMANDS = ("gitstatus", "commit-msg", "review", "search", "summarize", "explain", "test")
IDLE_SECONDS = 3600
_CONNECT_TIMEOUT_SECONDS = 2
# A path such as the `/dev/fd/63` of `<(make)` means something else to another process.
_PROCESS_LOCAL_PATH = re.compile(r"(?:^|=)/(?:dev|proc)/")
_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE")
# numpy's libraries would start threads as they load, and a process with threads cannot fork safely.
_NO_THREADS = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}


def is_hook_warm(settings: Settings) -> bool:
    """Return whether the hook uses the warm process, as it does unless GOFER_WARM=false."""
    return settings.warm or "warm" not in settings.given


def run_warm(arguments: list[str]) -> int | None:
    """Run a command in the warm process, and return its exit code.

    The result is None if nothing was run. The caller then runs the command itself.
    """
    is_hook = arguments[:3] == ["hook", "run", "--warm"]
    is_warm_command = bool(arguments) and arguments[0] in WARM_COMMANDS
    if not (is_hook or is_warm_command) or _needs_this_process(arguments):
        return None
    try:
        settings = load_settings()
        is_enabled = is_hook_warm(settings) if is_hook else settings.warm
        if not is_enabled:
            return None
        connection = socket.socket(socket.AF_UNIX)
        if not _hand_over(connection, warm_folder(settings.home), arguments):
            return None
    except Exception:
        # The command now runs in this process, which reports the error if it meets the same one.
        return None
    with connection:
        return _wait_for_exit_code(connection)


def _hand_over(connection: socket.socket, folder: Path, arguments: list[str]) -> bool:
    """Send a command to the warm process. If none is ready, close `connection` and return False."""
    with ExitStack() as close_unless_sent:
        close_unless_sent.enter_context(connection)
        if not _connect_or_start(connection, folder):
            return False
        _send_command(connection, arguments)
        close_unless_sent.pop_all()
    return True


def _needs_this_process(arguments: list[str]) -> bool:
    """Return whether a command uses streams or files that a fork could not use for it."""
    has_closed_stream = None in (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    if has_closed_stream:
        return True
    # The argument `-` or `--file=-` reads standard input. A fork is outside the shell's job, so
    # it would go on taking what is typed after Ctrl-Z.
    reads_keyboard = os.isatty(0) and any(
        argument.rpartition("=")[2] == "-" for argument in arguments
    )
    return reads_keyboard or any(map(_PROCESS_LOCAL_PATH.search, arguments))


def _connect_or_start(connection: socket.socket, folder: Path) -> bool:
    """Connect to the warm process, or else start one for next time and return False.

    Nobody waits for a new process, because it loads more than any one command does.
    """
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder.mkdir(exist_ok=True, mode=0o700)
    fingerprint = process_fingerprint()
    with working_in(folder):
        connection.settimeout(_CONNECT_TIMEOUT_SECONDS)
        with suppress(OSError):
            connection.connect(f"{fingerprint}.sock")
            if is_same_user(connection) and connection.recv(1) == READY:
                connection.settimeout(None)
                return True
        _start_warm_process(fingerprint)
    return False


def _start_warm_process(fingerprint: str) -> None:
    """Start a warm process in the current folder. The process inherits its lock.

    Raises BlockingIOError if one with this fingerprint is running already.
    """
    with open(f"{fingerprint}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        locale = {name: os.environ[name] for name in _LOCALE if name in os.environ}
        python = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}"]
        program = "from bot.terminal.app import stay_warm; stay_warm()"
        process = subprocess.Popen(
            [*python, "-c", program, fingerprint, str(lock.fileno()), str(IDLE_SECONDS)],
            env=start_variables() | locale | _NO_THREADS,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            umask=0o077,
        )
        # The warm process outlives this one. Marked as ended, it draws no warning from Popen.
        process.returncode = 0
        lock.truncate(0)
        lock.write(str(process.pid))


def _send_command(connection: socket.socket, arguments: list[str]) -> None:
    """Send this process's arguments, environment, folder and streams to the fork.

    The command starts only once the whole request has arrived, so after an OSError it has not
    started.
    """
    # The umask can be read only by setting it, so it is set back at once.
    umask = os.umask(0)
    os.umask(umask)
    request = {
        "argv": [sys.argv[0], *arguments],
        "environment": dict(os.environ),
        "umask": umask,
        "streams": [
            {name: getattr(stream, name) for name in ("encoding", "errors", "line_buffering")}
            for stream in (sys.stdin, sys.stdout, sys.stderr)
        ],
    }
    current_folder = os.open(".", os.O_RDONLY)
    try:
        # Descriptors can be sent only along with some data, which is all that READY is for here.
        socket.send_fds(connection, [READY], [0, 1, 2, current_folder])
    finally:
        os.close(current_folder)
    connection.sendall(json.dumps(request).encode() + b"\n")


def _wait_for_exit_code(connection: socket.socket) -> int:
    """Pass signals on to the fork until it ends, and return the command's exit code.

    The command may have begun, so whatever happens now, it is not run again.
    """

    def forward_signal(number: int, _: object) -> None:
        with suppress(OSError):
            connection.send(bytes([number]))

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, forward_signal)
    with suppress(OSError):
        code = connection.recv(1)
        if code:
            return code[0]
    from bot.terminal.console.output import print_error, print_json

    reason = "The warm process was ended before the command. Try again, or set GOFER_WARM=false."
    print_error(reason)
    if "--json" in sys.argv:
        with suppress(GoferError, OSError):
            print_json({"error": reason})
    return 1
