"""The warm process. It never runs a command itself, so it keeps nothing of any caller's.

It is stopped by taking away its lock file, since a process number means nothing in a home that
containers share.
"""

import atexit
import gc
import locale
import marshal
import os
import signal
import socket
import ssl
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from bot.terminal.warm.address import ACCEPTED, DECLINED, READY, is_same_user, process_fingerprint
from bot.terminal.warm.starting import wanted_folder

_POLL_SECONDS = 2
# A command whose client is gone gets this long to end its programs and settle its costs.
_GRACE_SECONDS = 5
# A client sends its three standard streams and its current folder.
_DESCRIPTOR_COUNT = 4


def serve(loading: Iterable[None], run: Callable[[list[str]], int]) -> None:
    """Load Gofer by iterating over `loading`, then fork for each client, to `run` its command.

    The process runs in the private folder, with its fingerprint, its lock's descriptor and its idle
    time as arguments. It exits when it has been idle that long, when its lock file is taken away,
    or when the installation changes. Only a fork returns from here.
    """
    fingerprint = sys.argv[1]
    lock = int(sys.argv[2])
    idle_seconds = float(sys.argv[3])
    lock_file = Path(f"{fingerprint}.lock")
    socket_file = Path(f"{fingerprint}.sock")
    exit_hooks: list[Callable[[], None]] = []

    def run_exit_hooks() -> None:
        for hook in exit_hooks:
            hook()

    # This is registered before any library's handler, so that it runs after them all.
    atexit.register(run_exit_hooks)
    gc.set_threshold(50_000)  # Collect less often: imports make many objects and no garbage.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Unblock any signal that the starter blocked.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then clears away ended forks.

    def still_has_lock() -> bool:
        try:
            return os.path.samestat(os.fstat(lock), lock_file.stat())
        except OSError:
            return False

    installed_files = _installed_files()
    stamps = _stamps_of(installed_files)
    if fingerprint != process_fingerprint():
        return
    for _ in loading:
        if not still_has_lock():
            return
    gc.freeze()  # The forks' garbage collections then pass over everything loaded so far.
    socket_file.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(socket_file))
        listener.listen()
        listener.settimeout(_POLL_SECONDS)
        last_used = time.monotonic()
        while time.monotonic() - last_used < idle_seconds:
            connection = None
            with suppress(TimeoutError, ConnectionError):
                connection, _ = listener.accept()
            if not still_has_lock() or _stamps_of(installed_files) != stamps:
                break
            if connection is None:
                continue
            is_fork = os.fork() == 0
            if is_fork:
                listener.close()
                os.close(lock)
                _run_for_client(connection, run, exit_hooks)
                return
            connection.close()
            last_used = time.monotonic()
        # Delete the files before the listener closes, so that a client who is waiting on the
        # socket can start the next warm process.
        if still_has_lock():
            socket_file.unlink(missing_ok=True)
            lock_file.unlink(missing_ok=True)
    os._exit(0)


def _installed_files() -> list[str]:
    """Return the paths of Python, of the trusted certificates and of Gofer's code."""
    paths = [sys.executable, ssl.get_default_verify_paths().cafile or ""]
    for package in ("bot", "subagents"):
        for folder, folders, files in os.walk(sys.modules[package].__path__[0]):
            folders[:] = [name for name in folders if name != "__pycache__"]
            paths += [f"{folder}/{name}" for name in files if name.endswith(".py")]
    return paths


def _stamps_of(files: list[str]) -> list[object]:
    """Return a value that changes with any of the files, and with the installed libraries."""
    paths = list(files)
    for folder in sys.path:
        with suppress(OSError):
            # Each installed library has a `.dist-info` or `.egg-info` entry.
            paths += [f"{folder}/{name}" for name in os.listdir(folder) if name.endswith("-info")]
    stamps: list[object] = []
    for path in paths:
        with suppress(OSError):
            stat = os.stat(path)
            stamps.append((path, stat.st_ino, stat.st_size, stat.st_mtime_ns))
    return stamps


def _run_for_client(
    connection: socket.socket, run: Callable[[list[str]], int], exit_hooks: list[Callable[[], None]]
) -> None:
    """In a fork, receive a client's command and run it.

    The fork then exits as any program does. A function is added to `exit_hooks` that sends the
    client the exit code.
    """
    code = 1

    def report_exit_code() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os.closerange(0, 3)  # These are the client's standard streams.
        with suppress(OSError):
            connection.send(bytes([code % 256]))
        os._exit(0)  # Python's orderly shutdown would take longer than the command did.

    if not is_same_user(connection):
        os._exit(1)
    try:
        connection.sendall(READY)
        descriptors = socket.recv_fds(connection, len(READY), _DESCRIPTOR_COUNT)[1]
        messages = connection.makefile("rb")
        own_folder = os.getcwd()
        request = marshal.load(messages)
        _become_caller(request, descriptors)
        is_wanted = wanted_folder(sys.argv[1:], is_typed=request["is_typed"]) == own_folder
        connection.sendall(ACCEPTED if is_wanted else DECLINED)
    except (OSError, ValueError, EOFError):  # The client left before its request was complete.
        os._exit(1)
    if not is_wanted:
        os._exit(1)
    exit_hooks.append(report_exit_code)
    try:
        threading.Thread(target=_follow_client, args=[messages], daemon=True).start()
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT


def _become_caller(request: dict[str, Any], descriptors: list[int]) -> None:
    """Take on the client's folder, streams, arguments, environment and signal handling."""
    *streams, folder = descriptors
    os.fchdir(folder)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(streams[number], number)
        stream = open(number, "w" if number else "r", closefd=False, newline="\n")  # noqa: SIM115
        stream.reconfigure(**request["streams"][number])
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    for descriptor in descriptors:
        os.close(descriptor)
    sys.argv = request["argv"]
    os.umask(request["umask"])
    os.environ.clear()
    os.environ.update({name: value for name, value in request["environment"].items() if name})
    # The time zone, the temporary folder and the locale are read anew from that environment.
    time.tzset()
    tempfile.tempdir = None
    with suppress(locale.Error):
        locale.setlocale(locale.LC_CTYPE, "")
    for number in (signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _follow_client(messages: BinaryIO) -> None:
    """Raise each of the client's signals in this process, and exit once the client is gone."""
    main_thread_id = threading.main_thread().ident or 0
    with suppress(OSError):
        while number := messages.read(1):
            signal.pthread_kill(main_thread_id, number[0])
    # The client has gone. Ask the command to stop, and end the process if it does not in time.
    signal.pthread_kill(main_thread_id, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
