"""A turn from its arrival to its answer: stored at once, queued, and open to being stopped."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from subagents.base.errors import GoferError, LimitError, describe_any_failure
from subagents.base.imports import import_heavy
from subagents.base.serial import to_json
from subagents.conversations.message import Answer, Message
from subagents.conversations.steering import SteeringInbox, SteeringMessage
from subagents.core.sight import sight_of
from subagents.engine import Context
from subagents.jobs.presence import living_processes, this_process
from subagents.store.turns import TurnRow

if TYPE_CHECKING:
    from subagents.conversations.turn import Turn

MOST_QUEUED = 20
_POLL_SECONDS = 0.25

# Given a turn's answer, this returns a change to make in the transaction that stores the turn.
AlsoStore = Callable[[Answer], Callable[[Session], object]]


class QueuedTurn:
    """A turn that waits for the turns `ahead` of it, and then runs. Making one starts its task.

    With `steers`, a turn that is ahead may take this turn's message in. This turn then never runs.
    """

    def __init__(
        self,
        context: Context,
        key: str,
        message: Message,
        arrived_at: datetime,
        ahead: list[QueuedTurn],
        *,
        steers: bool,
        also_store: AlsoStore | None,
    ) -> None:
        self.id = os.urandom(8).hex()
        self.key = key
        self.caller = context.caller
        self._context = context
        self._message = message
        self._arrived_at = arrived_at
        self._process = this_process(context.engine)
        self._also_store = also_store
        self._ahead: list[asyncio.Task[Answer]] = [turn.task for turn in ahead]
        # Later messages that may steer this turn wait here.
        self.inbox = SteeringInbox(context)
        self._steering_message = SteeringMessage(context, message)
        # Each turn that is ahead may take the message in, and the first to take a step does.
        self._inboxes = [
            turn.inbox for turn in ahead if steers and turn.inbox.admits(self._steering_message)
        ]
        self._is_wait_over = asyncio.Event()
        self._is_stopped = False
        self._follows_another_process = False
        self._work: asyncio.Task[None] | None = None
        self.task: asyncio.Task[Answer] = asyncio.create_task(self._store_and_run())
        self.task.add_done_callback(lambda _: self._is_wait_over.set())

    @property
    def ahead(self) -> int:
        """Return how many turns of the conversation this one still waits for."""
        return sum(not task.done() for task in self._ahead)

    @property
    def is_offered(self) -> bool:
        """Return whether a turn that is under way may take this turn's message in."""
        return bool(self._inboxes)

    async def has_joined(self) -> bool:
        """Return whether another turn took this turn's message in, once that is known."""
        await self._is_wait_over.wait()
        return self._steering_message.was_heard

    def stop(self) -> None:
        """Cancel the turn with all its subagents. Its answer then says that it was stopped."""
        self._steering_message.is_open = False
        if self._work and not self._is_stopped:
            self._work.cancel()
        self._is_stopped = True

    async def answer(self) -> Answer:
        """Wait for the turn's answer. Cancelling the wait stops the turn."""
        try:
            return await asyncio.shield(self.task)
        except asyncio.CancelledError:
            self.stop()
            await asyncio.wait([self.task])
            raise

    async def _store_and_run(self) -> Answer:
        """Store the turn, run it when its time comes, and store its answer however it ends."""
        try:
            self._message.check()
            if self.ahead > MOST_QUEUED:
                raise LimitError(f"{MOST_QUEUED} messages are waiting here. Send it again later.")
            await self._store_arrival()
        except GoferError as error:
            return Answer(status="error", error=str(error))
        for inbox in self._inboxes:
            inbox.waiting.append(self._steering_message)
        # `turn` loads the model library, which is slow, so it is imported late and in a thread.
        await asyncio.to_thread(import_heavy, "subagents.conversations.turn")
        from subagents.conversations.turn import Turn

        turn = Turn(self._context, self.key, self._message, self._arrived_at, self.inbox)
        work = asyncio.create_task(self._wait_and_take(turn))
        self._work = work
        if self._is_stopped:  # `stop` was called before there was a task to cancel.
            work.cancel()
        try:
            await asyncio.wait([work])
        finally:
            # A turn that is cancelled from outside, as when the loop ends, is stored as stopped.
            if not work.cancelling():
                self.stop()
            await asyncio.wait([work])
            failure = None if work.cancelled() else work.exception()
            answer = await self._store_answer(turn, failure)
        return answer

    async def _wait_and_take(self, turn: Turn) -> None:
        """Wait for the earlier turns. Then take `turn`, unless one of them took its message in."""
        if self._ahead:
            await asyncio.wait(self._ahead)
            self._ahead = []
        self._steering_message.is_open = False
        self._is_wait_over.set()
        if not self._steering_message.was_heard:
            await self._wait_for_other_processes()
            await turn.take()

    async def _wait_for_other_processes(self) -> None:
        """Wait for the earlier turns of this conversation that other processes are taking."""
        while self._follows_another_process:
            await asyncio.sleep(_POLL_SECONDS)
            database = self._context.database
            self._follows_another_process = await database.read(self._is_another_process_ahead)

    def _is_another_process_ahead(self, session: Session) -> bool:
        """Return whether another living process has an earlier turn of this conversation."""
        query = (
            select(TurnRow.process)
            .filter_by(conversation=self.key, guild_id=self.caller.guild_id, status="running")
            .where(TurnRow.created_at < self._arrived_at, TurnRow.process != self._process.id)
        )
        other_processes = set(session.scalars(query))
        if not other_processes:
            return False
        return not other_processes.isdisjoint(living_processes(session, self._context.settings))

    async def _store_arrival(self) -> None:
        """Store the turn as running, and note whether it has to wait for another process."""
        context = self._context
        row = TurnRow(
            id=self.id,
            conversation=self.key,
            guild_id=self.caller.guild_id,
            user_id=self.caller.user_id,
            created_at=self._arrived_at,
            workspace=str(context.settings.workspace),
            sight=sight_of(context.scope),
            author=self.caller.name,
            prompt=await asyncio.to_thread(context.redact, self._message.text),
            status="running",
            process=self._process.id,
        )

        def record(session: Session) -> bool:
            session.add(row)
            return self._is_another_process_ahead(session)

        self._follows_another_process = await self._process.write(record)

    async def _store_answer(self, turn: Turn, failure: BaseException | None) -> Answer:
        """Store the turn's answer and return it. `failure` is a bug that ended the turn."""
        has_joined = self._steering_message.was_heard
        answer = Answer(status="success", has_joined=True) if has_joined else await turn.answer()
        if failure:
            answer = replace(answer, status="error", error=describe_any_failure(failure))
        change = (
            update(TurnRow)
            .filter_by(id=self.id)
            .values(
                status=answer.status,
                reply=answer.text,
                error=answer.error,
                usage=to_json(answer.usage),
                messages=await turn.stored_messages(has_joined=has_joined),
            )
        )
        other_change = self._also_store(answer) if self._also_store else None

        def store(session: Session) -> None:
            session.execute(change)
            if other_change:
                other_change(session)

        try:
            await self._context.database.write(store)
        except GoferError as error:
            return replace(answer, notices=(*answer.notices, f"This turn was not saved. {error}"))
        return answer
