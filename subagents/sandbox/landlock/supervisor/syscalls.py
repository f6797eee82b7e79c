"""The seccomp filter, which covers what Landlock does not, and the calls that it passes on."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from dataclasses import dataclass
from typing import Self

import pyseccomp
from pyseccomp import MASKED_EQ, NE, Arg

libc = ctypes.CDLL(None, use_errno=True)

BIND_CALLS = ("bind", "listen")
CHMOD_CALLS = ("chmod", "fchmod", "fchmodat")
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
# A program that is told that these do not exist falls back on a call that can be judged.
_MISSING_CALLS = (
    *("io_uring_setup", "pidfd_send_signal", "add_key", "request_key", "keyctl"),
    # These are fchmodat2, setxattrat, removexattrat and file_setattr, which have one number on all
    # processors, and no name in older versions of libseccomp.
    *(452, 463, 466, 469),
)
# An extended attribute can be a file's access list, and Landlock does not guard those.
_ATTRIBUTE_CALLS = [
    f"{prefix}{verb}xattr" for prefix in ("", "l", "f") for verb in ("set", "remove")
]
SOCKET_TYPE_MASK = 0xF
# These are the socket options TCP_MD5SIG_EXT and TCP_MD5SIG.
SET_SIGNATURE_KEY = 32
_SET_SIGNATURE_KEY_THE_OLD_WAY = 14
_LOW_32_BITS = 0xFFFFFFFF
# These ask the kernel to signal a process of the caller's choice when a file is ready.
_SET_OWNER_FCNTLS = (8, 15)
_SET_OWNER_IOCTLS = (0x8901, 0x8902)

# These are from the kernel's `linux/seccomp.h`.
_SET_MODE_FILTER = 1
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE_RECV = 1 << 5
_NOTIF_RECV = 0xC0502100
_NOTIF_SEND = 0xC0182101
_NOTIF_ADDFD = 0x40182103
_CONTINUE = 1
_ADDFD_IN_PLACE = 1
_ADDFD_AND_SEND = 2
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_ADDED_DESCRIPTOR = struct.Struct("QIIII")
_INSTRUCTION_BYTES = 8


def load_filter(*, judges_signals: bool, has_host_network: bool) -> int:
    """Filter this process's calls from now on, and return the descriptor on which some arrive.

    `judges_signals` is for kernels whose Landlock cannot keep signals inside the sandbox.
    """
    refuse = pyseccomp.ERRNO(errno.EACCES)
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in ("socket", *CHMOD_CALLS, *(SIGNAL_CALLS if judges_signals else ())):
        rules.add_rule(pyseccomp.NOTIFY, name)
    if not has_host_network:
        for name in ("connect", *BIND_CALLS):
            rules.add_rule(pyseccomp.NOTIFY, name)
        is_for_tcp = Arg(1, MASKED_EQ, _LOW_32_BITS, socket.IPPROTO_TCP)
        for option in (SET_SIGNATURE_KEY, _SET_SIGNATURE_KEY_THE_OLD_WAY):
            rules.add_rule(
                refuse, "setsockopt", is_for_tcp, Arg(2, MASKED_EQ, _LOW_32_BITS, option)
            )
    for call in _MISSING_CALLS:
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), call)
    for name in _ATTRIBUTE_CALLS:
        rules.add_rule(pyseccomp.ERRNO(errno.ENOTSUP), name)
    # Either end of a pair of datagram sockets could be pointed at any socket file of the host.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        rules.add_rule(refuse, "socketpair", Arg(1, MASKED_EQ, SOCKET_TYPE_MASK, kind))
    # This refuses to set the limits of another process.
    rules.add_rule(refuse, "prlimit64", Arg(0, NE, 0), Arg(2, NE, 0))
    if judges_signals:
        for name, requests in (("fcntl", _SET_OWNER_FCNTLS), ("ioctl", _SET_OWNER_IOCTLS)):
            for request in requests:
                rules.add_rule(refuse, name, Arg(1, MASKED_EQ, _LOW_32_BITS, request))

    # The library can load a filter too, but does not give out the listener's descriptor.
    # A pipe holds the whole filter. The Pythons of conda and uv have no `os.memfd_create`.
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        rules.export_bpf(pipe)
    with open(reading, "rb") as pipe:
        instructions = ctypes.create_string_buffer(pipe.read())
    count = len(instructions) // _INSTRUCTION_BYTES
    program = struct.pack("HP", count, ctypes.addressof(instructions))
    number = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, "seccomp")
    flags = _NEW_LISTENER | _WAIT_KILLABLE_RECV
    listener = libc.syscall(number, _SET_MODE_FILTER, flags, program)
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(listener)


@dataclass(frozen=True)
class Call:
    """A system call of a confined thread, which waits for an answer."""

    listener: int
    id: int
    thread_id: int
    name: str
    arguments: tuple[int, ...]

    @classmethod
    def receive(cls, listener: int) -> Self:
        """Return the next call. Raise OSError if its thread has died meanwhile."""
        notification = fcntl.ioctl(listener, _NOTIF_RECV, bytes(_NOTIFICATION.size))
        id, thread_id, _flags, number, _arch, _address, *arguments = _NOTIFICATION.unpack(
            notification
        )
        name = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, number).decode()
        return cls(listener, id, thread_id, name, tuple(arguments))

    def integer(self, index: int) -> int:
        """Return an argument as the kernel reads a C `int`."""
        return ctypes.c_int(self.arguments[index]).value

    def read_memory(self, index: int, size: int) -> bytes:
        """Return up to `size` bytes of what an argument points to."""
        with open(f"/proc/{self.thread_id}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.arguments[index])

    def allow(self) -> None:
        """Let the kernel carry the call out. Only its numbers may have been judged, not memory."""
        self._respond(0, _CONTINUE)

    def succeed(self) -> None:
        """End the call with success, since the supervisor has done its work."""
        self._respond(0, 0)

    def fail(self, error_number: int) -> None:
        self._respond(-error_number, 0)

    def return_descriptor(self, descriptor: int, flags: int) -> None:
        """End the call with a copy of one of the supervisor's file descriptors as its result."""
        addition = _ADDED_DESCRIPTOR.pack(self.id, _ADDFD_AND_SEND, descriptor, 0, flags)
        fcntl.ioctl(self.listener, _NOTIF_ADDFD, addition)

    def replace_descriptor(self, theirs: int, ours: int, flags: int) -> None:
        """Make the caller's descriptor `theirs` a copy of `ours`. The call still waits."""
        addition = _ADDED_DESCRIPTOR.pack(self.id, _ADDFD_IN_PLACE, ours, theirs, flags)
        fcntl.ioctl(self.listener, _NOTIF_ADDFD, addition)

    def _respond(self, error: int, flags: int) -> None:
        fcntl.ioctl(self.listener, _NOTIF_SEND, _RESPONSE.pack(self.id, 0, error, flags))
