"""The per-user rate limit. It is kept in the database, so it holds across processes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING
from weakref import WeakSet

from subagents.errors import LimitError
from subagents.text import count

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.context import Caller
    from subagents.events import Span


class RateLimit:
    """Counts runs, not requests: a turn with five subagents and their retries is one."""

    def __init__(self, caller: Caller, runs_per_minute: int) -> None:
        self._caller, self._allowed = caller, runs_per_minute
        self._admitted: WeakSet[Span] = WeakSet()

    def admit(self, session: Session, run: Span) -> None:
        """Count `run` if it is new, or raise LimitError. Call it within a write."""
        from subagents.store.spending import admit

        if run in self._admitted:
            return
        caller = self._caller
        wait = admit(session, run.id, caller.guild_id, caller.user_id, self._allowed)
        if wait is not None:
            raise LimitError(
                f"You have reached the limit of {count(self._allowed, 'run')} a minute "
                f"(GOFER_RUNS_PER_MINUTE). Try again in {max(math.ceil(wait), 1)} s."
            )
        self._admitted.add(run)
