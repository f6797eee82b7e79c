"""Finds, with one start of pytest, the test after which another one ends differently.

The probed test runs in a forked copy of the process, so it sees all that the other tests have left
in memory, and leaves nothing there itself. What this finds is only a hint for real runs to confirm.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import tempfile
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from _pytest.runner import runtestprotocol

# An outcome counts only if the probed test ends that way this many times in a row.
_STEADY_RUNS = 6
# A scan has these seconds for its probes, and a share of the time that the other tests take.
_QUICK_SECONDS = 0.2
_THOROUGH_SECONDS = 10.0
_SHARE_FOR_PROBES = 0.3
_MOST_SECONDS_OF_A_PROBE = 60


def find_suspects(items: list[Any], probed_id: str) -> list[str]:
    """Return the fewest tests that are known to change how the probed test ends.

    Return none if there are no such tests, or if the probed test ends at random.
    """
    probed = next((item for item in items if item.nodeid == probed_id), None)
    if probed is None:
        return []
    probed.config.option.tbstyle = "native"  # pytest's own tracebacks are slow to make.
    gc.freeze()  # A collection in a fork would copy every page of memory.
    probe = _Probe(probed)
    if not probe.ends_steadily(probe.passes_at_first):
        return []
    # A test is most often spoilt by one near it.
    others = [item for item in items if item is not probed]
    others.sort(key=lambda item: -_shared_depth(item, probed))
    suspects = probe.scan(others, _QUICK_SECONDS)
    # What tests have left on disk is there for every later scan too.
    if len(suspects) == 1 or probe.passes() != probe.passes_at_first:
        return suspects
    # With no suspects, one test may have cleaned up after another between two probes.
    suspects = suspects or probe.scan(others, _THOROUGH_SECONDS)
    left = [item for item in others if item.nodeid in suspects]
    while len(left) > 2:
        middle = len(left) // 2
        left = left[:middle] if probe.scan(left[:middle], -inf) else left[middle:]
    return probe.scan(left, inf) or suspects


class _Probe:
    """One test that is run again and again, between others."""

    def __init__(self, item: Any) -> None:
        self._item = item
        self.passes_at_first = self.passes()

    def passes(self) -> bool:
        return bool(_in_a_fork(self._run))

    def ends_steadily(self, passes: bool) -> bool:
        return all(self.passes() == passes for _ in range(_STEADY_RUNS - 1))

    def scan(self, others: list[Any], seconds: float) -> list[str]:
        """Run tests until a probe ends otherwise, and return those since the probe before it.

        While the probes have `seconds` left, one follows each test. One always follows the last.
        """
        return _in_a_fork(partial(self._scan, others, seconds)) or []

    def _scan(self, others: list[Any], seconds_left: float) -> list[str]:
        suspects = []
        for item, following in zip(others, [*others[1:], self._item]):  # noqa: B905
            # pytest keeps the fixtures that the next test shares, and either of two may be next.
            unlike = min(following, self._item, key=partial(_shared_depth, item))
            started = _clock()
            runtestprotocol(item, log=False, nextitem=unlike)
            seconds_left += (_clock() - started) * _SHARE_FOR_PROBES
            suspects.append(item.nodeid)
            if seconds_left <= 0 and following is not self._item:
                continue
            started = _clock()
            passes = self.passes()
            seconds_left -= _clock() - started
            if passes != self.passes_at_first:
                return suspects if len(suspects) > 1 or self.ends_steadily(passes) else []
            suspects = []
        return []

    def _run(self) -> bool:
        signal.alarm(_MOST_SECONDS_OF_A_PROBE)
        # Fixtures beyond the test's own are not torn down, since the parent still uses them.
        reports = runtestprotocol(self._item, log=False, nextitem=self._item.parent)
        return not any(report.failed for report in reports)


def _clock() -> float:
    """Return seconds from a clock that no test is likely to have frozen."""
    return os.times().elapsed


def _shared_depth(item: Any, other: Any) -> int:
    """Return how many folders, files and classes two tests have in common."""
    return len(set(item.listchain()) & set(other.listchain()))


def _in_a_fork(work: Callable[[], Any]) -> Any:
    """Return what `work` returns in a copy of this process, or None if that dies."""
    # A pipe would stay open for as long as any server that a test has started.
    answer, path = tempfile.mkstemp()
    os.unlink(path)
    child = os.fork()
    if child == 0:
        try:
            os.write(answer, json.dumps(work()).encode())
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    data = os.pread(answer, os.fstat(answer).st_size, 0)
    os.close(answer)
    return json.loads(data or "null")
