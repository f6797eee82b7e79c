"""A limit on how long git may wait in silence for a remote, whatever the protocol.

Git's own limit covers neither connecting nor ssh. Here git is silent while it prints nothing,
exchanges nothing with the remote, and does no work of its own.
"""

import asyncio
import os
from contextlib import suppress
from typing import NoReturn, Self

from subagents.base.errors import GitError

# A server that is packing objects, or running a hook, sends an empty packet every five seconds.
SILENT_SECONDS = 10.0
_CHECK_SECONDS = 0.5
# Git counts as working if it uses this share of a processor. Waiting takes far less.
_WORKING_SHARE = 0.05
_PIPE_BYTES = 65_536


class RemoteSilent(GitError):
    """A remote has kept git waiting, now or a moment ago."""


class SilenceLimit:
    """Watches one git command, which traces its traffic into a pipe. The traces are not kept."""

    def __init__(self, *, is_upload: bool = False) -> None:
        self._is_upload = is_upload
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
        pipe = f"/dev/fd/{self.trace_writer}"
        variables = {"GIT_TRACE_PACKET": pipe, "GIT_LFS_FORCE_PROGRESS": "1"}
        if self._is_upload:
            # A push's progress ends once curl has the data, which may be long before it is sent.
            variables["GIT_TRACE_CURL"] = pipe
        return variables

    def note_activity(self) -> None:
        self._is_active = True

    async def watch(self, pid: int) -> NoReturn:
        """Raise RemoteSilent once the git with this process id has been silent for too long."""
        # Checks are counted, and not the time, so that a stall of Gofer's own is no silence.
        silent_seconds = 0.0
        used_seconds = 0.0
        while silent_seconds < SILENT_SECONDS:
            self._is_active = False
            await asyncio.sleep(_CHECK_SECONDS)
            used_before = used_seconds
            used_seconds, waits_for_disk = await asyncio.to_thread(_work_of, pid)
            is_computing = used_seconds - used_before > _WORKING_SHARE * _CHECK_SECONDS
            if self._is_active or is_computing or waits_for_disk:
                silent_seconds = 0
            else:
                silent_seconds += _CHECK_SECONDS
        raise RemoteSilent(f"the remote was silent for {SILENT_SECONDS:g} s")

    def _read_trace(self) -> None:
        os.read(self._trace_reader, _PIPE_BYTES)
        self.note_activity()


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
