"""Callbacks at a time by the clock on the wall, all kept by one thread.

A `threading.Timer` for every git process would add a tenth to the time of `/gitstatus`.
"""

import heapq
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(order=True)
class Alarm:
    at: float
    ring: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.ring = None


_pending: list[Alarm] = []
_changed = threading.Condition()


def set_alarm(seconds: float, ring: Callable[[], object]) -> Alarm:
    """`ring` is called in another thread, and must neither block nor raise."""
    alarm = Alarm(time.perf_counter() + seconds, ring)
    with _changed:
        # The thread lives as long as anything is pending.
        if not _pending:
            threading.Thread(target=_keep_time, name="alarms", daemon=True).start()
        heapq.heappush(_pending, alarm)
        if _pending[0] is alarm:
            _changed.notify()
    return alarm


def _keep_time() -> None:
    with _changed:
        while _pending:
            if (left := _pending[0].at - time.perf_counter()) > 0:
                _changed.wait(min(left, threading.TIMEOUT_MAX))
            elif ring := heapq.heappop(_pending).ring:
                ring()
