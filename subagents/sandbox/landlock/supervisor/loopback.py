"""A private loopback network for a command that has no network namespace.

The supervisor opens each of the command's sockets for it. It ties the socket to the loopback
device, and gives it a TCP signature key that only this command's sockets have. The kernel then
drops every packet to or from any other socket. Undoing the tie takes a privilege, and the seccomp
filter refuses to change the key.

The supervisor also makes each connection. A socket that a server has accepted has the key only for
its one peer, so it must never be connected again. Letting the kernel carry out a `connect` that
looked harmless would not do, since another thread can change its arguments after the look.
"""

import errno
import ipaddress
import os
import socket
import struct
import threading
from contextlib import suppress

from subagents.sandbox.landlock.supervisor.syscalls import (
    SET_SIGNATURE_KEY,
    SOCKET_TYPE_MASK,
    Call,
)

# This is the kernel's `tcp_md5sig`: an address, flags, a prefix length, the key's length, a device
# and the key.
_SIGNATURE_KEY = struct.Struct("H126xBBHi80s")
_MATCH_BY_PREFIX = 1
_KEY_BYTES = 16
# This is the start of a `sockaddr_in` after its family: a port and an address.
_PORT_AND_ADDRESS = struct.Struct("!2xH4s")
_LISTENING = "0A"
_MOST_HELD_SOCKETS = 256


class PrivateLoopback:
    """The TCP sockets of one command."""

    def __init__(self) -> None:
        self._key = os.urandom(_KEY_BYTES)
        self._inodes: set[int] = set()
        # These sockets have no connection yet. By inode, the supervisor holds the newest of them.
        self._unconnected: set[int] = set()
        self._held: dict[int, socket.socket] = {}

    def open_socket(self) -> socket.socket:
        """Return a new TCP socket that can talk only to the others from here."""
        connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        # A prefix of no bits makes the key count for every address.
        key = _SIGNATURE_KEY.pack(socket.AF_INET, _MATCH_BY_PREFIX, 0, _KEY_BYTES, 0, self._key)
        connection.setsockopt(socket.IPPROTO_TCP, SET_SIGNATURE_KEY, key)
        self._inodes.add(os.fstat(connection.fileno()).st_ino)
        return connection

    def answer_socket(self, call: Call, *, has_host_network: bool) -> None:
        """Give the command a private TCP socket, or any internet socket if it has the network.

        It gets no Unix socket, since Landlock would let that reach the host's, such as Docker's.
        """
        family = call.integer(0)
        kind = call.integer(1)
        protocol = call.integer(2)
        lists_interfaces = family == socket.AF_NETLINK and protocol == socket.NETLINK_ROUTE
        is_internet = family in (socket.AF_INET, socket.AF_INET6)
        is_stream = kind & SOCKET_TYPE_MASK == socket.SOCK_STREAM
        is_tcp = is_stream and protocol in (0, socket.IPPROTO_TCP)
        if lists_interfaces or (is_internet and has_host_network):
            call.allow()
        elif family == socket.AF_INET and is_tcp:
            connection = self.open_socket()
            os.set_blocking(connection.fileno(), not kind & socket.SOCK_NONBLOCK)
            self._hold(connection)
            flags = os.O_CLOEXEC if kind & socket.SOCK_CLOEXEC else 0
            call.return_descriptor(connection.fileno(), flags)
        elif family == socket.AF_INET6:
            call.fail(errno.EAFNOSUPPORT)  # Programs take this for a machine with only IPv4.
        else:
            call.fail(errno.EACCES)

    def answer_bind(self, call: Call) -> None:
        """Let go of a socket that gets a port, so that the command's closing it frees the port."""
        self._release(_inode_of(call))
        call.allow()

    def answer_connect(self, call: Call) -> None:
        """Connect a socket to one of the command's servers, or say at once why that cannot be."""
        inode = _inode_of(call)
        address = call.read_memory(1, _PORT_AND_ADDRESS.size)
        port, packed_host = _PORT_AND_ADDRESS.unpack(address)
        host = ipaddress.IPv4Address(packed_host)
        if inode not in self._unconnected:
            call.fail(errno.EISCONN)
        elif not address.startswith(struct.pack("H", socket.AF_INET)):
            call.fail(errno.EAFNOSUPPORT)
        elif not (host.is_loopback or host.is_unspecified):
            call.fail(errno.ENETUNREACH)
        elif not self._listens_on(port):
            call.fail(errno.ECONNREFUSED)  # The kernel would try for minutes, and get no answer.
        else:
            self._unconnected.remove(inode)
            connection = self._held.pop(inode, None) or self._replace_socket(call)
            # The server may be too busy to take the connection, and may need the supervisor first.
            arguments = (call, connection, str(host), port)
            threading.Thread(target=_connect, args=arguments, daemon=True).start()

    def _hold(self, connection: socket.socket) -> None:
        """Keep a new socket until it connects. The oldest is let go, as it may have been closed."""
        inode = os.fstat(connection.fileno()).st_ino
        self._unconnected.add(inode)
        self._held[inode] = connection
        if len(self._held) > _MOST_HELD_SOCKETS:
            self._release(next(iter(self._held)))

    def _release(self, inode: int) -> None:
        if inode in self._held:
            self._held.pop(inode).close()

    def _replace_socket(self, call: Call) -> socket.socket:
        """Put a new socket in the place of the caller's, which the supervisor no longer holds."""
        descriptor = call.integer(0)
        with open(f"/proc/{call.thread_id}/fdinfo/{descriptor}") as details:
            line = next(line for line in details if line.startswith("flags:"))
        flags = int(line.split()[1], 8)
        connection = self.open_socket()
        os.set_blocking(connection.fileno(), not flags & os.O_NONBLOCK)
        call.replace_descriptor(descriptor, connection.fileno(), flags & os.O_CLOEXEC)
        return connection

    def _listens_on(self, port: int) -> bool:
        """Return whether one of the command's sockets listens on `port`."""
        with open("/proc/net/tcp") as table:
            next(table)  # The first line has the headings.
            for line in table:
                _, local_address, _, state, *_, inode = line.split()[:10]
                if state != _LISTENING:  # The sockets that listen come first.
                    break
                if local_address.endswith(f":{port:04X}") and int(inode) in self._inodes:
                    return True
        return False


def _inode_of(call: Call) -> int:
    """Return the inode of the socket that is a call's first argument."""
    return os.stat(f"/proc/{call.thread_id}/fd/{call.integer(0)}").st_ino


def _connect(call: Call, connection: socket.socket, host: str, port: int) -> None:
    """Connect a command's socket, let go of it, and answer the call with how that went."""
    with connection:
        error_number = connection.connect_ex((host, port))
    with suppress(OSError):  # The caller has been killed meanwhile.
        if error_number:
            call.fail(error_number)
        else:
            call.succeed()
