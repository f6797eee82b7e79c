"""Where a front end takes turns and stops them."""

import asyncio
from datetime import UTC, datetime, timedelta

from subagents.conversations.message import Message
from subagents.conversations.queued_turn import AlsoStore, QueuedTurn
from subagents.engine import Context, Engine, per_engine
from subagents.jobs.presence import this_process


class TurnQueue:
    """This process's turns that are running or queued."""

    def __init__(self) -> None:
        self._runs: dict[str, QueuedTurn] = {}
        self._latest = datetime.now(UTC)

    def start(
        self,
        context: Context,
        key: str,
        message: Message,
        *,
        steers: bool = False,
        also_store: AlsoStore | None = None,
    ) -> QueuedTurn:
        """Take a turn in the conversation `key` of the caller's server, after those before it.

        If it `steers`, a run that is under way gets the message at its next step, where it may.
        """
        # History is in the order of these times, so no two may be equal.
        self._latest = max(datetime.now(UTC), self._latest + timedelta(microseconds=1))
        ahead = self.active(context.caller.guild_id, key)
        run = QueuedTurn(
            context, key, message, self._latest, ahead, steers=steers, also_store=also_store
        )
        self._runs[run.id] = run
        run.task.add_done_callback(lambda _: self._runs.pop(run.id))
        return run

    def get(self, run_id: str) -> QueuedTurn | None:
        return self._runs.get(run_id)

    def active(self, guild_id: str | None, key: str | None = None) -> list[QueuedTurn]:
        """A server's runs, or those of one of its conversations, oldest first."""
        found = (run for run in self._runs.values() if run.caller.guild_id == guild_id)
        return [run for run in found if key in (None, run.key)]

    def stop(self, guild_id: str | None, key: str) -> int:
        """Stop a conversation's run and those queued behind it. Gives how many there were."""
        runs = self.active(guild_id, key)
        for run in runs:
            run.stop()
        return len(runs)

    async def stop_all(self) -> None:
        """Stop every run, and wait until each has been stored."""
        while runs := list(self._runs.values()):
            for run in runs:
                run.stop()
            await asyncio.wait([run.task for run in runs])

    async def aclose(self) -> None:
        await self.stop_all()


@per_engine
def turn_queue(engine: Engine) -> TurnQueue:
    # Services close in reverse order, and the turns must stop before these two go.
    _ = engine.runner
    this_process(engine)
    return TurnQueue()
