"""The supervisor's answers to the calls that change a file's mode or send a signal."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

import psutil

from subagents.sandbox.landlock.supervisor.syscalls import Call

# These are from the kernel's headers.
_AT_FDCWD = -100
_PATH_MAX = 4096


def answer_chmod(call: Call, writable: Sequence[str]) -> None:
    """Change a file's mode for the caller, if the file is or lies in one of the `writable` paths.

    The supervisor does it itself, on a file that it holds open, so the path cannot be swapped.
    """
    process = f"/proc/{call.thread_id}"
    if call.name == "fchmod":
        path = f"{process}/fd/{call.integer(0)}"
        mode = call.integer(1)
    elif call.name == "chmod":
        path = _path_argument(call, 0, f"{process}/cwd")
        mode = call.integer(1)
    else:
        folder = "cwd" if call.integer(0) == _AT_FDCWD else f"fd/{call.integer(0)}"
        path = _path_argument(call, 1, f"{process}/{folder}")
        mode = call.integer(2)
    descriptor = os.open(path, os.O_PATH)
    try:
        held_file = f"/proc/self/fd/{descriptor}"
        real_path = os.readlink(held_file)
        if any(f"{real_path}/".startswith(f"{folder}/") for folder in writable):
            os.chmod(held_file, mode)
            call.succeed()
        else:
            call.fail(errno.EACCES)
    finally:
        os.close(descriptor)


def _path_argument(call: Call, index: int, folder: str) -> str:
    """Return a call's path as the supervisor can open it. A relative one starts at `folder`."""
    path = os.fsdecode(call.read_memory(index, _PATH_MAX).partition(b"\0")[0])
    if not path:
        raise FileNotFoundError(errno.ENOENT, "The path is empty")
    if path.startswith("/proc/self/"):
        return path.replace("self", str(call.thread_id), 1)
    return os.path.join(folder, path)


def answer_signal(call: Call) -> None:
    """Let a signal through if it is for a confined process, or for a group of them."""
    # The first argument is a process or thread, minus a group, 0 for the caller's group, or -1 for
    # every process.
    target = call.integer(0)
    confined = {process.pid for process in psutil.Process().children(recursive=True)}
    if target > 0:
        is_confined = any(Path(f"/proc/{pid}/task/{target}").exists() for pid in confined)
    else:
        # The command has a session of its own, and no group spans two sessions.
        is_confined = target == 0 or -target in set(map(_group_of, confined))
    if is_confined:
        call.allow()
    else:
        call.fail(errno.ESRCH)


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except ProcessLookupError:
        return None
