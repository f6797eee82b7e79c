"""The process that confines one command, answers its calls, and ends all that it has started.

It is run with the path of a JSON plan, and is itself not confined. Gofer shows the last line of its
standard error as the reason for a failure.
"""

import errno
import json
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil
from py_landlock import AccessFs, Landlock, Scope, get_abi_version

from subagents.sandbox.landlock.rules import Grant
from subagents.sandbox.landlock.supervisor.answers import answer_chmod, answer_signal
from subagents.sandbox.landlock.supervisor.loopback import PrivateLoopback
from subagents.sandbox.landlock.supervisor.syscalls import (
    BIND_CALLS,
    CHMOD_CALLS,
    Call,
    libc,
    load_filter,
)

# Before this version, Landlock lets a command empty any file. It came with Linux 6.2.
_OLDEST_VERSION = 3
# From this version, of Linux 6.12, Landlock keeps signals inside the sandbox.
_VERSION_WITH_SCOPES = 6
_PR_SET_CHILD_SUBREAPER = 36
_EXIT_BY_SIGNAL = 128
_KILL_PAUSE_SECONDS = 0.002

_READING = AccessFs.EXECUTE | AccessFs.READ_FILE | AccessFs.READ_DIR
_WRITING = ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK | AccessFs.IOCTL_DEV)
_RIGHTS = {Grant.LIST: AccessFs.READ_DIR, Grant.READ: _READING, Grant.WRITE: _WRITING}
_RIGHTS_OF_FILES = AccessFs.EXECUTE | AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
# Semaphores need this folder. It is the host's, so it cannot be listed.
_SHARED_MEMORY = "/dev/shm"


def supervise(plan: dict[str, Any]) -> int:
    """Run the plan's program until it ends or Gofer hangs up, and return its exit code."""
    if get_abi_version() < _OLDEST_VERSION:
        raise RuntimeError("this Linux is older than 6.2")
    channel = socket.socket(fileno=plan["channel"])
    channel.set_inheritable(False)
    loopback = PrivateLoopback()
    with loopback.open_socket() as listener:
        if plan["server_port"]:
            listener.bind(("127.0.0.1", plan["server_port"]))
            listener.listen()
            socket.send_fds(channel, [b"."], [listener.fileno()])
    # An orphan then becomes this process's child, so none can slip away.
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours, childs = socket.socketpair()
    child = os.fork()
    if child == 0:
        _become_program(plan, childs)
    childs.close()
    try:
        _message, descriptors, _flags, _address = socket.recv_fds(ours, 1, 1)
        if not descriptors:  # The child has failed, and has said why.
            return 1
        return _answer_calls(plan, loopback, descriptors[0], child, channel)
    finally:
        _end_descendants()
        # Gofer waits for the channel to close, which only this process's exit may do.
        channel.detach()


def _become_program(plan: dict[str, Any], supervisor: socket.socket) -> NoReturn:
    """Confine this process, send the filter's listener to the supervisor, and run the program."""
    try:
        os.setsid()
        os.chdir(plan["folder"])
        has_scopes = get_abi_version() >= _VERSION_WITH_SCOPES
        _restrict_files(plan["grants"], has_scopes=has_scopes)
        listener = load_filter(
            judges_signals=not has_scopes, has_host_network=plan["has_host_network"]
        )
        socket.send_fds(supervisor, [b"."], [listener])
        # Python ignores these two, and a program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(plan["program"][0], plan["program"])
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
    os._exit(1)


def _restrict_files(grants: list[tuple[str, Grant]], *, has_scopes: bool) -> None:
    """Leave this process, and all that it starts, only what `grants` allow."""
    # The supervisor sees to the network, and to signals unless Landlock `has_scopes`.
    landlock = Landlock(strict=False).allow_all_network()
    if not has_scopes:
        landlock.allow_scope(Scope.SIGNAL)
    for path, grant in grants:
        rights = _RIGHTS[grant] if os.path.isdir(path) else _RIGHTS[grant] & _RIGHTS_OF_FILES
        if rights and os.path.exists(path):
            landlock.add_path_rule(path, access=rights)
    if os.path.isdir(_SHARED_MEMORY):
        landlock.add_path_rule(_SHARED_MEMORY, access=_WRITING & ~AccessFs.READ_DIR)
    landlock.apply()


def _answer_calls(
    plan: dict[str, Any],
    loopback: PrivateLoopback,
    listener: int,
    child: int,
    channel: socket.socket,
) -> int:
    """Answer the calls that arrive on `listener` until `child` exits, and return its exit code."""
    writable = [
        path
        for path, grant in plan["grants"]
        if grant == Grant.WRITE and not path.startswith("/dev/")
    ]
    # A signal would interrupt an answer, and the Pythons of conda and uv have no `os.pidfd_open`.
    child_ended, exit_codes = os.pipe()
    threading.Thread(target=_reap, args=(child, exit_codes), daemon=True).start()
    events = select.poll()
    for descriptor in (listener, channel.fileno(), child_ended):
        events.register(descriptor, select.POLLIN)
    while True:
        ready = dict(events.poll())
        if child_ended in ready:
            return os.read(child_ended, 1)[0]
        if channel.fileno() in ready:
            return 1
        if not ready.get(listener, 0) & select.POLLIN:
            continue
        with suppress(OSError):  # The caller has been killed meanwhile.
            call = Call.receive(listener)
            try:
                if call.name == "socket":
                    loopback.answer_socket(call, has_host_network=plan["has_host_network"])
                elif call.name == "connect":
                    loopback.answer_connect(call)
                elif call.name in BIND_CALLS:
                    loopback.answer_bind(call)
                elif call.name in CHMOD_CALLS:
                    answer_chmod(call, writable)
                else:
                    answer_signal(call)
            except (OSError, OverflowError, struct.error) as error:
                call.fail(getattr(error, "errno", None) or errno.EINVAL)


def _reap(child: int, exit_codes: int) -> None:
    """Collect the processes that end, until `child` does. Then write its exit code to a pipe."""
    with suppress(ChildProcessError):  # Gofer has hung up, and all were collected elsewhere.
        while True:
            pid, status = os.wait()
            if pid == child:
                code = os.waitstatus_to_exitcode(status)
                os.write(exit_codes, bytes([code if code >= 0 else _EXIT_BY_SIGNAL - code]))
                return


def _end_descendants() -> None:
    """Kill every process below this one, again and again, until none is left."""
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(_KILL_PAUSE_SECONDS)


if __name__ == "__main__":
    sys.exit(supervise(json.loads(Path(sys.argv[1]).read_text())))
