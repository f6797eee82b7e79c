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

# Python or a library reads these once, as it loads, so a fork could not change them.
_READ_AT_START = re.compile(
    r"HOME$|PYTHON|LD_|DYLD_|SSL|OPENSSL_|OTEL_P|PYDANTIC_DISABLE|TYPER_"
    r"|(?:ANTHROPIC|OPENAI)_LOG$"
)
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)


def start_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _READ_AT_START.match(name)}


def own_kind() -> str:
    """A name for what a fork inherits and cannot change. Only a process of one's kind will do."""
    spaces = (f"/proc/self/ns/{name}" for name in ("mnt", "net", "user"))
    facts = (
        (__file__, sys.prefix, sys.version, sys.path[0 if sys.flags.safe_path else 1 :]),
        (sys.getfilesystemencoding(), sys.flags.utf8_mode, sorted(start_variables().items())),
        (os.uname().nodename, [os.readlink(link) for link in spaces if os.path.islink(link)]),
        (os.getegid(), sorted(os.getgroups()), os.getpriority(os.PRIO_PROCESS, 0)),
        [resource.getrlimit(limit) for limit in _LIMITS],
    )
    return f"{zlib.crc32(ascii(facts).encode()):08x}"


def folder_in(home: Path) -> Path:
    return home / "warm"


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    """Work in `folder`, since a socket's path has room for only about a hundred bytes."""
    before = os.open(".", os.O_RDONLY)
    try:
        os.chdir(folder)
        found = os.stat(".")
        if found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise GoferError(f"{folder} is not yours alone, so commands run cold. Delete it.")
        yield
    finally:
        os.fchdir(before)
        os.close(before)


def is_same_user(connection: socket.socket) -> bool:
    # In Linux's `ucred` and in macOS's `xucred`, the user is the second number.
    if sys.platform == "linux":
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        peer = connection.getsockopt(0, socket.LOCAL_PEERCRED, 76)
    return bool(struct.unpack_from("II", peer)[1] == os.geteuid())
