"""Who in this process hears that a schedule's time has come. No DBOS."""

from collections.abc import Callable
from datetime import datetime

from subagents.engine import Engine, per_engine


class TickListener:
    """The bot fills this in as it starts, since DBOS takes its queues only at its launch."""

    queue: str | None = None
    on_tick: Callable[[str, datetime], object] | None = None

    async def hear(self, schedule: str, at: datetime) -> None:
        if self.on_tick:
            self.on_tick(schedule, at)


@per_engine
def tick_listener(_: Engine) -> TickListener:
    return TickListener()
