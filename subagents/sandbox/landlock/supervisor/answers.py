"""The supervisor's answers to the calls that open a socket, change a mode or send a signal."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Sequence
from pathlib import Path

import psutil

from subagents.sandbox.landlock.supervisor.syscalls import Call, bpf_program

# These are from the kernel's headers.
_SO_ATTACH_FILTER = 26
_SO_LOCK_FILTER = 44
_AT_FDCWD = -100
_PATH_MAX = 4096
_SOCKET_TYPE_MASK = 0xF
_LOAD_BYTE = 0x30
_JUMP_IF_ANY_BIT = 0x45
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_TCP_FLAGS_OFFSET = 13
_SYN_FLAG = 0x02
_TIME_TO_LIVE_OFFSET = -0x100000 + 8
_WHOLE_PACKET = -1


def private_socket(mark: int) -> socket.socket:
    """Return a TCP socket that can connect only with another that has the same `mark`.

    It is tied to the loopback device, and sends its packets with `mark` as their time to live. It
    drops the handshake of any other sender. Undoing the tie or the filter takes a privilege.
    """
    connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    connection.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, mark)
    # A connection that gets no handshake then fails after seconds, and not minutes.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 1)
    # Each step is an operation, how many steps to skip if it holds, and if not, and its operand.
    steps = [
        (_LOAD_BYTE, 0, 0, _TCP_FLAGS_OFFSET),
        (_JUMP_IF_ANY_BIT, 0, 2, _SYN_FLAG),
        (_LOAD_BYTE, 0, 0, _TIME_TO_LIVE_OFFSET),
        (_JUMP_IF_EQUAL, 0, 1, mark),
        (_RETURN, 0, 0, _WHOLE_PACKET),
        (_RETURN, 0, 0, 0),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBi", *step) for step in steps))
    connection.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, bpf_program(code))
    connection.setsockopt(socket.SOL_SOCKET, _SO_LOCK_FILTER, 1)
    return connection


def answer_socket(call: Call, mark: int, *, has_host_network: bool) -> None:
    """Give a command a private TCP socket, or any internet socket if it has the host's network.

    It gets no Unix socket, since Landlock would let that reach any of the host's, such as Docker's.
    """
    family = call.integer(0)
    kind = call.integer(1)
    protocol = call.integer(2)
    lists_interfaces = family == socket.AF_NETLINK and protocol == socket.NETLINK_ROUTE
    is_internet = family in (socket.AF_INET, socket.AF_INET6)
    is_tcp = kind & _SOCKET_TYPE_MASK == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP)
    if lists_interfaces or (is_internet and has_host_network):
        call.allow()
    elif family == socket.AF_INET and is_tcp:
        with private_socket(mark) as connection:
            connection.setblocking(not kind & socket.SOCK_NONBLOCK)
            flags = os.O_CLOEXEC if kind & socket.SOCK_CLOEXEC else 0
            call.return_descriptor(connection.fileno(), flags)
    elif family == socket.AF_INET6:
        call.fail(errno.EAFNOSUPPORT)  # Programs take this for a machine with only IPv4.
    else:
        call.fail(errno.EACCES)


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
    memory = os.open(f"/proc/{call.thread_id}/mem", os.O_RDONLY)
    try:
        content = os.pread(memory, _PATH_MAX, call.arguments[index])
    finally:
        os.close(memory)
    path = os.fsdecode(content.partition(b"\0")[0])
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
