"""Which warm process may serve this one, and the private folder in which they meet.

Every command waits for what this imports, so it has no `pathlib`, `re` or `typing`.
"""

import os
import resource
import socket
import sys
import zlib

READY = b"R"
# The fork answers a request with one of these.
ACCEPTED = b"A"
DECLINED = b"D"

# Python or a library reads these variables once, as it loads, so a fork could not change them.
_READ_AT_START = ("HOME", "ANTHROPIC_LOG", "OPENAI_LOG")
_PREFIXES_READ_AT_START = (
    *("PYTHON", "LD_", "DYLD_", "SSL", "OPENSSL_"),
    *("OTEL_P", "PYDANTIC_DISABLE", "TYPER_"),
)
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
_GROUP_AND_OTHERS_BITS = 0o077
# The sizes of Linux's `ucred` and macOS's `xucred`, and the level of macOS's socket option.
_UCRED_BYTES = 12
_XUCRED_BYTES = 76
_SOL_LOCAL = 0


def start_variables() -> dict[str, str]:
    """Return the environment variables that a fork could not change after start-up."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _READ_AT_START or name.startswith(_PREFIXES_READ_AT_START)
    }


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


def warm_folder(home: str | os.PathLike[str]) -> str:
    """Return the folder that holds the warm processes' sockets and lock files."""
    return os.path.join(os.path.realpath(home), "warm")


class WorkingIn:
    """Makes a folder the current one for a while, if it is this user's alone.

    Sockets are named relative to it, since a socket's path has room for only about a hundred bytes.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = folder

    def __enter__(self) -> None:
        self._previous_folder = os.open(".", os.O_RDONLY)
        try:
            os.chdir(self._folder)
            self._require_private()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        os.fchdir(self._previous_folder)
        os.close(self._previous_folder)

    def _require_private(self) -> None:
        folder_stat = os.stat(".")
        if folder_stat.st_uid != os.geteuid() or folder_stat.st_mode & _GROUP_AND_OTHERS_BITS:
            from subagents.base.errors import GoferError

            raise GoferError(
                f"Other users own or can access {self._folder}, so Gofer does not use its warm "
                "process, and commands start more slowly. Delete that folder."
            )


def is_same_user(connection: socket.socket) -> bool:
    """Return whether the other end of a Unix socket runs as this process's user."""
    # In Linux's `ucred` and in macOS's `xucred`, the user's id is the second number.
    if sys.platform == "linux":
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED_BYTES)
    else:
        peer = connection.getsockopt(_SOL_LOCAL, socket.LOCAL_PEERCRED, _XUCRED_BYTES)
    return int.from_bytes(peer[4:8], sys.byteorder) == os.geteuid()
