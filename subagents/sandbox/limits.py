"""The caps on the memory, processes and disk space of a confined command as a whole.

They are watched rather than set. A limit on addresses kills sanitizers, Node and the JVM, which
reserve far more than they use, and neither a container nor an ordinary user may make a cgroup.
"""

import asyncio
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from subagents.base.process import run_process
from subagents.sandbox.command import SandboxError
from subagents.settings import Settings

_POLL_SECONDS = 0.25
# Adding up files is slow, so it is done only this often, or when the disk has lost enough room.
_DISK_SECONDS = 15
_MEGABYTE = 1_000_000
_FEWEST_THREADS = 16_384
_THREADS_PER_PROCESS = 16


def most_threads(settings: Settings) -> int:
    """Return a hard limit for `ulimit -u`, which holds a fork bomb back until it is noticed.

    It is generous, since it counts threads, and may count all of the user's.
    """
    return max(_FEWEST_THREADS, _THREADS_PER_PROCESS * settings.test_processes)


async def watch_limits(settings: Settings, scratch: Path, pid: int) -> NoReturn:
    """Watch the descendants of `pid` and the files in `scratch`, and raise at the first excess."""
    most_bytes = settings.test_disk_megabytes * _MEGABYTE
    free_when_full = shutil.disk_usage(scratch).free - most_bytes
    measured_at = time.monotonic()
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        await asyncio.to_thread(_check_processes, settings, pid)
        free = shutil.disk_usage(scratch).free
        if free < free_when_full or time.monotonic() > measured_at + _DISK_SECONDS:
            used = await _bytes_in(scratch, settings.test_timeout)
            if used > most_bytes:
                raise SandboxError(
                    f"Gofer stopped the command, since it wrote over "
                    f"{settings.test_disk_megabytes:g} MB. Raise GOFER_TEST_DISK_MEGABYTES."
                )
            free_when_full = free - (most_bytes - used)
            measured_at = time.monotonic()


def _check_processes(settings: Settings, pid: int) -> None:
    """Raise SandboxError if the descendants of `pid` are too many, or take too much memory."""
    try:
        processes = psutil.Process(pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return
    if len(processes) > settings.test_processes:
        raise SandboxError(
            f"Gofer stopped the command, since it had over {settings.test_processes} processes. "
            "Raise GOFER_TEST_PROCESSES."
        )
    most_bytes = settings.test_megabytes * _MEGABYTE
    # The quick sum counts a shared page once for each process, so the exact one has to agree.
    is_over = (
        sum(map(_resident_bytes, processes)) > most_bytes
        and sum(map(_share_of_memory, processes)) > most_bytes
    )
    if is_over:
        raise SandboxError(
            f"Gofer stopped the command, since it used over {settings.test_megabytes:g} MB of "
            "memory. Raise GOFER_TEST_MEGABYTES."
        )


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _share_of_memory(process: psutil.Process) -> int:
    """Return a process's memory, with each shared page divided among those that share it."""
    with suppress(psutil.Error):
        return process.memory_full_info().pss
    return _resident_bytes(process)


async def _bytes_in(folder: Path, timeout: float) -> int:
    """Return the disk space that the files in `folder` take."""
    command = ["du", "--summarize", "--block-size=1", "."]
    output = await run_process(command, cwd=folder, env={"PATH": os.defpath}, timeout=timeout)
    return int(output.text.partition("\t")[0] or 0)
