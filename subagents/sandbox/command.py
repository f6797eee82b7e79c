"""A command for the sandbox, what it may see, and how it ended."""

import socket
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal, Protocol

from subagents.base.errors import GoferError

# A command can reach nothing, the package registries through the proxy, or all that Gofer can.
Network = Literal["none", "registries", "host"]


class MountKind(Enum):
    """How a mount shows its target."""

    WRITABLE = auto()
    READ_ONLY = auto()
    # Only the names in the folder can be read.
    LISTABLE = auto()
    EMPTY_FOLDER = auto()
    EMPTY_FILE = auto()
    # A symbolic link whose text is the mount's source.
    LINK = auto()


@dataclass(frozen=True)
class Mount:
    """What a command finds at the path `target`: the real file or folder `source`, or nothing."""

    kind: MountKind
    target: Path
    source: Path | None = None
    # The files of this folder show through a writable source, and are never changed. Only a
    # sandbox that `has_overlays` can do that.
    underlay: Path | None = None


@dataclass(frozen=True)
class LoopbackServer:
    """A server of Gofer's that a command finds on its own loopback, and nobody else can reach."""

    port: int
    # This serves the connections that come to a listening socket, until it is cancelled.
    serve: Callable[[socket.socket], Coroutine[Any, Any, None]]


@dataclass(frozen=True, kw_only=True)
class Command:
    """A shell script, with all that it may use besides the operator's toolchains."""

    script: str
    folder: Path
    # A mount covers those that come before it.
    mounts: Sequence[Mount]
    home: Mount
    # The command's temporary files go into this folder, which the caller deletes. Everything in
    # it counts against the limit on disk space.
    scratch: Path
    timeout: float
    network: Network = "none"
    variables: Mapping[str, str] = field(default_factory=dict)
    services: Sequence[str] = ()
    # A command that has no other network may have a server to call.
    server: LoopbackServer | None = None
    # With these descriptors for its standard input and output, a command can be talked to. What it
    # prints is then only its standard error.
    dialogue: tuple[int, int] | None = None


@dataclass(frozen=True)
class MissedHosts:
    """The hosts that a command asked the proxy for in vain. The proxy adds to both lists."""

    refused: list[str] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CommandResult:
    """How a command ended by itself, or because its reader had had enough output."""

    code: int
    is_truncated: bool
    # The proxy did not let the command connect to these.
    refused_hosts: list[str]
    # These are allowed, but Gofer's machine could not connect to them.
    unreachable_hosts: list[str]
    is_under_landlock: bool


class SandboxError(GoferError):
    """The sandbox could not start a command, or stopped it. That says nothing of the command."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A command as a kind of sandbox gets it, with everything worked out."""

    # The command's own mounts come after those of the toolchains.
    command: Command
    program: list[str]
    # This real folder is the launch's own. Its `tmp` is the command's temporary folder.
    private: Path
    # The launcher sends the server's listening socket back over the socket with this descriptor.
    channel: int
    server_port: int | None


class SandboxKind(Protocol):
    """One way in which Linux can confine a command."""

    @property
    def name(self) -> str: ...

    @property
    def moves_folders(self) -> bool:
        """Whether a mount's target may differ from its source."""

    def command_line(self, launch: Launch) -> list[str]:
        """Return the command line that runs the launch's program, confined. This blocks.

        Raises SandboxError if this kind of sandbox is not installed.
        """
