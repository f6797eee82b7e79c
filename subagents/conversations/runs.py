"""Where a front end takes turns and stops them: `engine.service(Runs)`."""

import asyncio
from datetime import UTC, datetime, timedelta

from subagents.context import Context
from subagents.conversations.message import Answer, Message
from subagents.conversations.presence import Presence
from subagents.conversations.run import Run
from subagents.engine import Engine


class Runs:
    """This process's turns that are running or queued."""

    def __init__(self, engine: Engine) -> None:
        # Services close in reverse order, and the runs must stop before their model clients go.
        _ = engine.runner
        self._presence = Presence(engine.settings)
        self._runs: dict[str, Run] = {}
        self._latest = datetime.now(UTC)

    def start(self, context: Context, key: str, message: Message) -> Run:
        """Take a turn in the conversation `key` of the caller's server, after those before it."""
        self._presence.announce()
        # History is in the order of these times, so no two may be equal.
        self._latest = max(datetime.now(UTC), self._latest + timedelta(microseconds=1))
        ahead = self.active(context.caller.guild_id, key)
        run = Run(context, key, message, self._latest, ahead, self._presence.id)
        self._runs[run.id] = run
        run.task.add_done_callback(lambda _: self._runs.pop(run.id))
        return run

    def get(self, run_id: str) -> Run | None:
        return self._runs.get(run_id)

    def active(self, guild_id: str | None, key: str | None = None) -> list[Run]:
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
        self._presence.leave()


async def take_turn(context: Context, key: str, message: Message | str) -> Answer:
    """Say something and wait for the answer. A failure is in the answer, not raised."""
    said = Message(message) if isinstance(message, str) else message
    return await context.engine.service(Runs).start(context, key, said).answer()
