"""The record of a mirror's fetches, kept in its folder for every process on this host."""

import json
import os
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from subagents.base.files import read_regular

_FILE = "gofer.json"
_MAX_WAIT_SECONDS = 3600
_MOST_DOUBLINGS = 20


@dataclass(frozen=True)
class FetchState:
    """What the last fetch of a remote found, and how the latest attempts ended."""

    # The remote's default branch, and the commit at its tip.
    branch: str | None = None
    head: str | None = None
    # A digest of every ref and of the default branch's name.
    refs: str = ""
    # In seconds since the epoch: the last success, and the last attempt.
    fetched_at: float = 0
    tried_at: float = 0
    error: str | None = None
    # How many attempts in a row have failed.
    failures: int = 0
    # The last force-push to the default branch or change of it, in words, and when it was seen.
    upheaval: str | None = None
    upheaval_at: float = 0

    def next_attempt(self, interval: float) -> float:
        """Return when the next fetch is due, in seconds since the epoch.

        Each failure in a row doubles the `interval`, up to an hour.
        """
        backed_off = interval * 2.0 ** min(self.failures, _MOST_DOUBLINGS)
        return self.tried_at + max(interval, min(backed_off, _MAX_WAIT_SECONDS))


def read_state(folder: Path) -> FetchState:
    """Return the state recorded in a git folder, or an empty one if no record can be read."""
    return _parse_state(read_regular(f"{folder}/{_FILE}") or b"{}")


def write_state(folder: Path, state: FetchState) -> None:
    """Record the state in a git folder, in one step."""
    (folder / f"{_FILE}.new").write_text(json.dumps(asdict(state)))
    os.replace(folder / f"{_FILE}.new", folder / _FILE)


@lru_cache(maxsize=1024)
def _parse_state(record: bytes) -> FetchState:
    try:
        return FetchState(**json.loads(record))
    except (ValueError, TypeError):
        return FetchState()
