"""The pause for a host that hangs, which git and the API share so that their waits do not add up.

One timeout may be one repository's trouble. A second one, with no answer between, is the host's.
"""

import time
from collections import defaultdict
from typing import Literal

from subagents.git import silence

ForgeService = Literal["git", "api"]

_REMEMBERED_SECONDS = 45

# This is the process's and not an engine's, because git runs where there is no engine.
_timeouts: dict[str, list[tuple[ForgeService, float]]] = defaultdict(list)


def note_timeout(host: str, service: ForgeService) -> None:
    """Record that a read got no answer. For a forge, `host` is its `ForgeHost.root`.

    A write is never recorded, because the read that looks for its result must still be sent.
    """
    _timeouts[host] = [*_recent_timeouts(host), (service, time.monotonic())]


def note_answer(host: str, service: ForgeService) -> None:
    """Forget the timeouts of a service that has answered. The other service may still hang."""
    _timeouts[host] = [(other, at) for other, at in _timeouts[host] if other != service]


def is_hanging(host: str) -> bool:
    """Return whether nothing should be sent to a host for now."""
    times = [at for _, at in _recent_timeouts(host)]
    # Requests that were sent together time out together, and count as one.
    return bool(times) and times[-1] - times[0] >= silence.SILENT_SECONDS / 5


def forget_timeouts() -> None:
    """End every pause, since a person wants to try again."""
    _timeouts.clear()


def _recent_timeouts(host: str) -> list[tuple[ForgeService, float]]:
    oldest = time.monotonic() - _REMEMBERED_SECONDS
    return [(service, at) for service, at in _timeouts[host] if at > oldest]
