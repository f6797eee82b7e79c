"""Handing a command to the warm process. Whatever this imports, every command waits for.

So it reads no settings. The fork does, and declines a command that they do not want it to run.
"""

import marshal
import os
import signal
import socket
import sys

from bot.terminal.warm.address import (
    ACCEPTED,
    READY,
    WorkingIn,
    is_same_user,
    process_fingerprint,
    warm_folder,
)

WARM_COMMANDS = (
    *("gitstatus", "commit-msg", "review", "search", "summarize", "explain", "radar", "prs"),
    *("test", "prove", "bisect", "flaky", "pipeline", "usage", "trace", "audit"),
)
HOOK_COMMAND = ["hook", "run", "--warm"]
CONNECT_SECONDS = 0.3
# A path such as the `/dev/fd/63` of `<(make)` means something else to another process.
_PROCESS_LOCAL_FOLDERS = ("/dev/", "/proc/")


def may_run_warm(arguments: list[str]) -> bool:
    """Return whether a fork could run a command, with the streams and files that it uses."""
    has_closed_stream = None in (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    if has_closed_stream or not arguments:
        return False
    values = [value for argument in arguments for value in argument.split("=")]
    has_tasks = "--task" in values or "--tasks-file" in values
    is_prompt = " " in arguments[0] and not has_tasks
    is_command = arguments[0] in WARM_COMMANDS or arguments[:3] == HOOK_COMMAND
    if not (is_command or is_prompt or has_tasks):
        return False
    # A fork is outside the shell's job, so it would go on taking what is typed after Ctrl-Z.
    # The argument `-` or `--file=-` reads standard input, and a run may ask for approval.
    may_ask = is_prompt or arguments[:2] in (["pipeline", "run"], ["pipeline", "resume"])
    reads_keyboard = os.isatty(0) and (may_ask or "-" in values)
    return not (reads_keyboard or any(value.startswith(_PROCESS_LOCAL_FOLDERS) for value in values))


def was_typed() -> bool:
    """Return whether a person has typed this command, who may pipe into or out of it."""
    is_at_terminal = os.isatty(2) and (os.isatty(0) or os.isatty(1))
    # A script's commands stay in its process group. A prompt gives each a group of its own, except
    # inside `$(…)`, where the group is that of the terminal's shell.
    group = os.getpgrp()
    is_from_prompt = group != os.getpgid(os.getppid()) or group == os.getsid(0)
    return is_at_terminal and is_from_prompt and not os.environ.get("CI")


def likely_folder() -> str:
    """Return where the warm process is unless a settings file moves GOFER_HOME."""
    data = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    usual_home = os.path.join(os.environ.get("XDG_DATA_HOME") or data, "gofer")
    return warm_folder(os.path.expanduser(os.environ.get("GOFER_HOME") or usual_home))


def run_in(folder: str, arguments: list[str]) -> int | None:
    """Have the warm process in `folder` run a command, and return its exit code.

    The result is None if nothing was run.
    """
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            if not _connect(connection, folder):
                return None
            _send_command(connection, arguments)
        except Exception:
            # The command runs in this process, which reports the error if it meets the same one.
            return None
        return _wait_for_exit_code(connection)


def _connect(connection: socket.socket, folder: str) -> bool:
    """Connect to the warm process, and return whether a fork of it is ready."""
    with WorkingIn(folder):
        connection.settimeout(CONNECT_SECONDS)
        connection.connect(f"{process_fingerprint()}.sock")
    is_ready = is_same_user(connection) and connection.recv(1) == READY
    connection.settimeout(None)
    return is_ready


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
        "is_typed": was_typed(),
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
    # Both ends are the same Python, run by the same user.
    connection.sendall(marshal.dumps(request))


def _wait_for_exit_code(connection: socket.socket) -> int | None:
    """Pass signals on to the fork until it ends, and return the exit code, or None if it declines.

    Once the fork has accepted, the command may have begun, so it is never run again.
    """
    if _receive_byte(connection) != ACCEPTED:
        return None

    def forward_signal(number: int, _: object) -> None:
        try:  # noqa: SIM105 - contextlib is slow to import.
            connection.send(bytes([number]))
        except OSError:
            pass

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, forward_signal)
    code = _receive_byte(connection)
    if code:
        return code[0]
    _report_early_end()
    return 1


def _report_early_end() -> None:
    from contextlib import suppress

    from bot.terminal.console.output import print_error, print_json
    from subagents.base.errors import GoferError

    reason = "The warm process was ended before the command. Try again, or set GOFER_WARM=false."
    print_error(reason)
    if "--json" in sys.argv:
        with suppress(GoferError, OSError):
            print_json({"error": reason})


def _receive_byte(connection: socket.socket) -> bytes:
    """Return the fork's next byte, or none if it has gone."""
    try:
        return connection.recv(1)
    except OSError:
        return b""
