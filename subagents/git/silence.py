"""A limit on how long git may wait in silence for a remote, whatever the protocol.

Git's own limit covers neither connecting nor ssh. Here git is silent while it prints nothing,
exchanges nothing with the remote, and does no work of its own.
"""

import asyncio
import os
import re
from contextlib import suppress
from typing import NoReturn, Self

from subagents.base.errors import GitError

# A server that is packing objects, or running a hook, sends an empty packet every five seconds.
SILENT_SECONDS = 10.0
_CHECK_SECONDS = 0.5
# Git counts as working if it uses this share of a processor. Waiting takes far less.
_WORKING_SHARE = 0.05
_PIPE_BYTES = 65_536
# Buffers take this much of an upload at once, and git cannot see how it leaves them. So an upload
# may be silent for as long as a slow line needs for that.
_BUFFERED_BYTES = 4_000_000
_SLOW_BYTES_PER_SECOND = 20_000
_UPLOAD = re.compile(rb"(?:Writing|Uploading LFS) objects: [^,\r\n]*(?:, ([\d.]+) ([bBKMG]))?")
_UNITS = {b"K": 1e3, b"M": 1e6, b"G": 1e9}


class RemoteSilent(GitError):
    """A remote has kept git waiting, now or a moment ago."""


class SilenceLimit:
    """Watches one git command, which traces its packets into a pipe. The traces are not kept.

    A fetch or a push needs `--progress`, since the trace leaves out the objects themselves.
    """

    def __init__(self) -> None:
        self._upload_seconds = 0.0
        self._is_active = False

    def __enter__(self) -> Self:
        self._trace_reader, self.trace_writer = os.pipe()
        asyncio.get_running_loop().add_reader(self._trace_reader, self._read_trace)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._trace_reader)
        os.close(self._trace_reader)
        os.close(self.trace_writer)

    def variables(self) -> dict[str, str]:
        """Return the variables that make git, and Git LFS, show their traffic."""
        return {"GIT_TRACE_PACKET": f"/dev/fd/{self.trace_writer}", "GIT_LFS_FORCE_PROGRESS": "1"}

    def note_output(self, piece: bytes) -> None:
        """Count what git has printed as activity, and allow time for an upload that it tells of."""
        self._is_active = True
        for number, unit in _UPLOAD.findall(piece):
            size = float(number) * _UNITS.get(unit, 1) if number else _BUFFERED_BYTES
            self._upload_seconds = min(size, _BUFFERED_BYTES) / _SLOW_BYTES_PER_SECOND

    async def watch(self, pid: int) -> NoReturn:
        """Raise RemoteSilent once the git with this process id has been silent for too long."""
        # Checks are counted, and not the time, so that a stall of Gofer's own is no silence.
        silent_seconds = 0.0
        used_seconds = 0.0
        while silent_seconds < SILENT_SECONDS + self._upload_seconds:
            self._is_active = False
            await asyncio.sleep(_CHECK_SECONDS)
            used_before = used_seconds
            used_seconds, waits_for_disk = await asyncio.to_thread(_work_of, pid)
            is_computing = used_seconds - used_before > _WORKING_SHARE * _CHECK_SECONDS
            if self._is_active or is_computing or waits_for_disk:
                silent_seconds = 0
            else:
                silent_seconds += _CHECK_SECONDS
        raise RemoteSilent(f"the remote was silent for {silent_seconds:.0f} s")

    def _read_trace(self) -> None:
        os.read(self._trace_reader, _PIPE_BYTES)
        self._is_active = True


def _work_of(pid: int) -> tuple[float, bool]:
    """Return the processor time of a process and its children, and whether one waits for a disk."""
    import psutil

    seconds = 0.0
    waits_for_disk = False
    with suppress(psutil.Error):
        git = psutil.Process(pid)
        for process in (git, *git.children(recursive=True)):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
            waits_for_disk |= process.status() == psutil.STATUS_DISK_SLEEP
    return seconds, waits_for_disk
