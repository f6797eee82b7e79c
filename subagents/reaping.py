"""Waiting for child processes without a thread for each, as Python does by itself from 3.12."""

import asyncio
import os
import sys
from typing import Any


def reap_on_the_loop() -> None:
    """On Python 3.11 this takes a tenth off the time of `/gitstatus`."""
    if sys.version_info < (3, 12) and sys.platform == "linux":

        class Watcher(asyncio.ThreadedChildWatcher):
            def add_child_handler(self, pid: int, callback: Any, *args: Any) -> None:  # type: ignore[override]
                try:
                    descriptor = os.pidfd_open(pid)
                except (AttributeError, OSError):  # An old kernel, or a Python built for one.
                    super().add_child_handler(pid, callback, *args)
                    return
                loop = asyncio.get_running_loop()

                def reap() -> None:
                    loop.remove_reader(descriptor)
                    os.close(descriptor)
                    try:
                        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                    except ChildProcessError:  # Reaped elsewhere; asyncio also reports 255.
                        code = 255
                    callback(pid, code, *args)

                loop.add_reader(descriptor, reap)

        # A program that chose its own watcher keeps it.
        if type(asyncio.get_child_watcher()) is asyncio.ThreadedChildWatcher:
            asyncio.set_child_watcher(Watcher())
