"""The warm process. It never runs a command itself, so it keeps nothing of any caller's."""

import atexit
import gc
import json
import locale
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from bot.terminal.warm.address import READY, is_same_user, own_kind

_LOOK_SECONDS = 2
# For a command whose client is gone to end its programs and settle its costs.
_GRACE_SECONDS = 5


def serve(loading: Iterable[None], run: Callable[[list[str]], int]) -> None:
    """In the private folder. Its lock file is its licence: deleting that stops it."""
    kind = sys.argv[1]
    lock = int(sys.argv[2])
    idle_seconds = float(sys.argv[3])
    lock_file = Path(f"{kind}.lock")
    socket_file = Path(f"{kind}.sock")
    ending: list[Callable[[], None]] = []
    atexit.register(lambda: [end() for end in ending])  # The first, so it runs last.
    gc.set_threshold(50_000)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then clears away ended forks.

    def is_wanted() -> bool:
        try:
            return os.path.samestat(os.fstat(lock), lock_file.stat())
        except OSError:
            return False

    installed = _installation()
    if kind != own_kind() or not all(is_wanted() for _ in loading):
        return None
    gc.freeze()
    socket_file.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(socket_file))
        listener.listen()
        listener.settimeout(_LOOK_SECONDS)
        last_used = time.monotonic()
        while time.monotonic() - last_used < idle_seconds:
            connection = None
            with suppress(TimeoutError, ConnectionError):
                connection, _ = listener.accept()
            if not is_wanted() or _installation() != installed:
                break
            if connection is None:
                continue
            if os.fork() == 0:
                listener.close()
                os.close(lock)
                return _answer(connection, run, ending)
            connection.close()
            last_used = time.monotonic()
        # Before a waiting client is let go, so that it can start the successor.
        if is_wanted():
            socket_file.unlink(missing_ok=True)
            lock_file.unlink(missing_ok=True)
    os._exit(0)


def _installation() -> list[object]:
    """Changes with Python, with Gofer's code, and with any library that is installed or removed."""
    paths = [sys.executable, os.environ.get("SSL_CERT_FILE", "")]
    for package in ("bot", "subagents"):
        for folder, folders, files in os.walk(sys.modules[package].__path__[0]):
            folders[:] = [name for name in folders if name != "__pycache__"]
            paths += [f"{folder}/{name}" for name in files if name.endswith(".py")]
    for folder in sys.path:
        with suppress(OSError):
            paths += [f"{folder}/{name}" for name in os.listdir(folder) if name.endswith("-info")]
    found: list[object] = []
    for path in sorted(paths):
        with suppress(OSError):
            stat = os.stat(path)
            found.append((path, stat.st_ino, stat.st_size, stat.st_mtime_ns))
    return found


def _answer(
    connection: socket.socket, run: Callable[[list[str]], int], ending: list[Callable[[], None]]
) -> None:
    """In the fork, which then exits as any program does, and reports that as its last act."""
    code = 1

    def report() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os.closerange(0, 3)
        with suppress(OSError):
            connection.send(bytes([code % 256]))
        os._exit(0)  # Taking the libraries apart would take longer than the command did.

    if not is_same_user(connection):
        os._exit(1)
    try:
        connection.sendall(READY)
        descriptors = socket.recv_fds(connection, 1, 4)[1]
        messages = connection.makefile("rb")
        line = messages.readline()
        if not line.endswith(b"\n"):
            os._exit(1)
        _become_caller(line, descriptors)
    except (OSError, ValueError):
        os._exit(1)
    ending.append(report)
    try:
        threading.Thread(target=_follow_client, args=[messages], daemon=True).start()
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT


def _become_caller(line: bytes, descriptors: list[int]) -> None:
    request = json.loads(line)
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
    time.tzset()
    tempfile.tempdir = None
    with suppress(locale.Error):
        locale.setlocale(locale.LC_CTYPE, "")
    for number in (signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _follow_client(messages: BinaryIO) -> None:
    """Take the client's signals as one's own, and do not outlive it."""
    main = threading.main_thread().ident or 0
    with suppress(OSError):
        while number := messages.read(1):
            signal.pthread_kill(main, number[0])
    signal.pthread_kill(main, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
