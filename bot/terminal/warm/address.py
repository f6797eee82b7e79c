"""Which warm process may serve this one, and the private folder in which they meet."""

import os
import re
import resource
import socket
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from subagents.base.errors import GoferError

READY = b"R"

# Python or a library reads these variables once, as it loads, so a fork could not change them.
_READ_AT_START = re.compile(
    r"HOME$|PYTHON|LD_|DYLD_|SSL|OPENSSL_|OTEL_P|PYDANTIC_DISABLE|TYPER_"
    r"|(?:ANTHROPIC|OPENAI)_LOG$"
)
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
_GROUP_AND_OTHERS_BITS = 0o077
# The sizes of Linux's `ucred` and macOS's `xucred`, and the level of macOS's socket option.
_UCRED_BYTES = 12
_XUCRED_BYTES = 76
_SOL_LOCAL = 0


def start_variables() -> dict[str, str]:
    """Return the environment variables that a fork could not change after start-up."""
    return {name: value for name, value in os.environ.items() if _READ_AT_START.match(name)}


def process_fingerprint() -> str:
    """Return a hash of all that a fork inherits and cannot change.

    A command is handed only to a warm process that has the same fingerprint as its own.
    """
    # Unless Python was started with -P, the first entry is only the script's own folder.
    import_path = sys.path if sys.flags.safe_path else sys.path[1:]
    installation = (__file__, sys.prefix, sys.version, import_path)
    start_up = (sys.getfilesystemencoding(), sys.flags.utf8_mode, sorted(start_variables().items()))
    links = [f"/proc/self/ns/{name}" for name in ("mnt", "net", "user")]
    namespaces = [os.readlink(link) for link in links if os.path.islink(link)]
    machine = (os.uname().nodename, namespaces)
    rights = (os.getegid(), sorted(os.getgroups()), os.getpriority(os.PRIO_PROCESS, 0))
    limits = [resource.getrlimit(limit) for limit in _LIMITS]
    facts = (installation, start_up, machine, rights, limits)
    return f"{zlib.crc32(ascii(facts).encode()):08x}"


def warm_folder(home: Path) -> Path:
    """Return the folder that holds the warm processes' sockets and lock files."""
    return home / "warm"


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Make `folder` the current folder for a while, if it is this user's alone.

    Sockets are named relative to it, since a socket's path has room for only about a hundred bytes.
    """
    previous_folder = os.open(".", os.O_RDONLY)
    try:
        os.chdir(folder)
        folder_stat = os.stat(".")
        if folder_stat.st_uid != os.geteuid() or folder_stat.st_mode & _GROUP_AND_OTHERS_BITS:
            raise GoferError(
                f"Other users own or can access {folder}, so Gofer does not use its warm process, "
                "and commands start more slowly. Delete that folder."
            )
        yield
    finally:
        os.fchdir(previous_folder)
        os.close(previous_folder)


def is_same_user(connection: socket.socket) -> bool:
    """Return whether the other end of a Unix socket runs as this process's user."""
    # In Linux's `ucred` and in macOS's `xucred`, the user's id is the second number.
    if sys.platform == "linux":
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED_BYTES)
    else:
        peer = connection.getsockopt(_SOL_LOCAL, socket.LOCAL_PEERCRED, _XUCRED_BYTES)
    return bool(struct.unpack_from("II", peer)[1] == os.geteuid())
