"""Finds, in one pass over the suite, the test after which another one ends differently.

The probed test runs in a forked copy of the process, so it sees all that the other tests have left
in memory, and leaves nothing there itself. What this finds is only a hint for real runs to confirm.
"""

from __future__ import annotations

import os
import signal
from typing import Any

from _pytest.runner import runtestprotocol

# An outcome counts only if the probed test ends that way this many times in a row.
_STEADY_RUNS = 6
# Beyond these seconds, probes may take only as long as the other tests have.
_FREE_SECONDS = 10
_MOST_SECONDS_OF_A_PROBE = 60


def find_suspects(items: list[Any], probed_id: str) -> list[str]:
    """Return the tests between the last probe that ended as at first, and the first that did not.

    Return none if there is no such probe, or if the probed test ends at random.
    """
    probed = next((item for item in items if item.nodeid == probed_id), None)
    if probed is None:
        return []
    at_first = _passes_in_a_fork(probed)
    if not _ends_steadily(probed, at_first):
        return []
    # A test is most often spoilt by one near it.
    others = [item for item in items if item is not probed]
    others.sort(key=lambda item: -_shared_depth(item, probed))
    suspects = []
    seconds_left = float(_FREE_SECONDS)
    for item, following in zip(others, [*others[1:], probed]):  # noqa: B905
        # pytest keeps the fixtures that the next test shares, and either of two may be next.
        unlike = min(following, probed, key=lambda other: _shared_depth(item, other))
        started = _clock()
        runtestprotocol(item, log=False, nextitem=unlike)
        seconds_left += _clock() - started
        suspects.append(item.nodeid)
        if seconds_left <= 0 and following is not probed:
            continue
        started = _clock()
        passes = _passes_in_a_fork(probed)
        seconds_left -= _clock() - started
        if passes != at_first:
            return suspects if _ends_steadily(probed, passes) else []
        suspects = []
    return []


def _clock() -> float:
    """Return seconds from a clock that no test is likely to have frozen."""
    return os.times().elapsed


def _shared_depth(item: Any, other: Any) -> int:
    """Return how many folders, files and classes two tests have in common."""
    return len(set(item.listchain()) & set(other.listchain()))


def _ends_steadily(item: Any, passes: bool) -> bool:
    return all(_passes_in_a_fork(item) == passes for _ in range(_STEADY_RUNS - 1))


def _passes_in_a_fork(item: Any) -> bool:
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(_MOST_SECONDS_OF_A_PROBE)
            item.config.option.tbstyle = "native"  # pytest's own tracebacks are slow to make.
            # Fixtures beyond the test's own are not torn down, since the parent still uses them.
            reports = runtestprotocol(item, log=False, nextitem=item.parent)
            os._exit(any(report.failed for report in reports))
        finally:
            os._exit(1)
    _child, status = os.waitpid(child, 0)
    return status == 0
