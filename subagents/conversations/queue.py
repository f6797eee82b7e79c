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
        self._turns: dict[str, QueuedTurn] = {}
        self._last_arrival = datetime.now(UTC)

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

        With `steers`, a run that is under way and admits the message gets it at its next step.
        `also_store` gives a change to make in the transaction that stores the turn's answer.
        """
        # History is ordered by the turns' arrival times, so no two of those may be equal.
        self._last_arrival = max(datetime.now(UTC), self._last_arrival + timedelta(microseconds=1))
        ahead = self.active(context.caller.guild_id, key)
        turn = QueuedTurn(
            context, key, message, self._last_arrival, ahead, steers=steers, also_store=also_store
        )
        self._turns[turn.id] = turn
        turn.task.add_done_callback(lambda _: self._turns.pop(turn.id))
        return turn

    def get(self, turn_id: str) -> QueuedTurn | None:
        return self._turns.get(turn_id)

    def active(self, guild_id: str | None, key: str | None = None) -> list[QueuedTurn]:
        """Return a server's turns, or those of its conversation `key`, oldest first."""
        in_server = (turn for turn in self._turns.values() if turn.caller.guild_id == guild_id)
        return [turn for turn in in_server if key in (None, turn.key)]

    def stop(self, guild_id: str | None, key: str) -> int:
        """Stop a conversation's running and queued turns, and return how many there were."""
        turns = self.active(guild_id, key)
        for turn in turns:
            turn.stop()
        return len(turns)

    async def stop_all(self) -> None:
        """Stop every turn, and wait until each has been stored."""
        while self._turns:
            turns = list(self._turns.values())
            for turn in turns:
                turn.stop()
            await asyncio.wait([turn.task for turn in turns])

    async def aclose(self) -> None:
        await self.stop_all()


@per_engine
def turn_queue(engine: Engine) -> TurnQueue:
    """Return the engine's one queue of turns."""
    # Services close in the reverse order of their creation. The runner and this process's record
    # are created first, so that they are still there while the turns are being stopped.
    _ = engine.runner
    this_process(engine)
    return TurnQueue()
