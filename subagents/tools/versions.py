"""Which version of a file each agent last saw, so that none overwrites another unnoticed."""

import os
from typing import NamedTuple

from subagents.events import Span


class Stamp(NamedTuple):
    modified_ns: int
    size: int
    inode: int

    @classmethod
    def of(cls, facts: os.stat_result) -> "Stamp":
        return cls(facts.st_mtime_ns, facts.st_size, facts.st_ino)


class Versions:
    def __init__(self) -> None:
        # What the run's latest change made of each file; None is a deletion.
        self.written: dict[str, Stamp | None] = {}
        self._seen: dict[tuple[str, str], Stamp | None] = {}

    def saw(self, agent: Span, path: str, stamp: Stamp | None) -> None:
        self._seen[agent.id, path] = stamp

    def is_news(self, agent: Span, path: str, stamp: Stamp | None, since: float) -> bool:
        """Whether the file has changed since `agent` saw it or, if it never did, `since`."""
        if stamp is None:
            return False
        if (agent.id, path) in self._seen:
            return self._seen[agent.id, path] != stamp
        return path in self.written or stamp.modified_ns > since * 1e9
