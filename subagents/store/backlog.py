"""Writes that no reply needs to wait for."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from subagents.alarms import Alarm, set_alarm
from subagents.errors import GoferError

log = logging.getLogger(__name__)

# Long enough for the reply to be on its way. Sooner, the two would compete for the interpreter.
_DELAY_SECONDS = 0.05


class Backlog:
    """Jobs that run in order a moment later, in a thread, or else when the process ends."""

    def __init__(self) -> None:
        # A job stays here until it is done, so that an empty backlog means that all is stored.
        self._jobs: deque[Callable[[], object]] = deque()
        self._working = threading.Lock()
        self._alarm: Alarm | None = None
        self._arming = threading.Lock()
        atexit.register(self.clear)

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, job: Callable[[], object]) -> None:
        self._jobs.append(job)
        with self._arming:
            self._alarm = self._alarm or set_alarm(_DELAY_SECONDS, self._start)

    def clear(self) -> None:
        """Do the jobs that are waiting. Blocks, and never raises for a job that fails."""
        with self._arming:
            if self._alarm:
                self._alarm.cancel()
            self._alarm = None
        with self._working:
            failures: dict[str, Exception] = {}
            for _ in range(len(self._jobs)):
                try:
                    self._jobs[0]()
                except Exception as error:
                    failures[str(error)] = error
                self._jobs.popleft()
            for failure in failures.values():
                bug = None if isinstance(failure, GoferError) else failure
                log.warning("A run's records were not all saved. %s", failure, exc_info=bug)

    def _start(self) -> None:
        with suppress(RuntimeError):  # The interpreter is ending, and clears the backlog itself.
            threading.Thread(target=self.clear, name="backlog").start()
