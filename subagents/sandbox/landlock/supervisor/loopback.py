"""A private loopback network for a command that has no network namespace.

The supervisor opens each of the command's sockets for it. It ties the socket to the loopback
device, and gives it a TCP signature key that only this command's sockets have. The kernel then
drops every packet to or from any other socket. Undoing the tie takes a privilege, and the seccomp
filter refuses to change the key.
"""

import errno
import ipaddress
import os
import socket
import struct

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


class PrivateLoopback:
    """The TCP sockets of one command."""

    def __init__(self) -> None:
        self._key = os.urandom(_KEY_BYTES)
        self._inodes: set[int] = set()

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
            with self.open_socket() as connection:
                connection.setblocking(not kind & socket.SOCK_NONBLOCK)
                flags = os.O_CLOEXEC if kind & socket.SOCK_CLOEXEC else 0
                call.return_descriptor(connection.fileno(), flags)
        elif family == socket.AF_INET6:
            call.fail(errno.EAFNOSUPPORT)  # Programs take this for a machine with only IPv4.
        else:
            call.fail(errno.EACCES)

    def answer_connect(self, call: Call) -> None:
        """Refuse a connection at once if it would get no answer, and would wait for minutes.

        This is no guard, since the address can change once it has been read. The key is the guard.
        """
        address = call.read_memory(1, _PORT_AND_ADDRESS.size)
        if not address.startswith(struct.pack("H", socket.AF_INET)):
            call.allow()
            return
        port, packed_host = _PORT_AND_ADDRESS.unpack(address)
        host = ipaddress.IPv4Address(packed_host)
        if not (host.is_loopback or host.is_unspecified):
            call.fail(errno.ENETUNREACH)
        elif self._listens_on(port):
            call.allow()
        else:
            call.fail(errno.ECONNREFUSED)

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
