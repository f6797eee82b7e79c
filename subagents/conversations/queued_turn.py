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
from subagents.conversations.steering import Remark, Remarks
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
    def __init__(
        self,
        context: Context,
        key: str,
        message: Message,
        at: datetime,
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
        self._at = at
        self._process = this_process(context.engine)
        self._also_store = also_store
        self._ahead: list[asyncio.Task[Answer]] = [run.task for run in ahead]
        self.remarks = Remarks(context)
        self._remark = Remark(context, message)
        hosts = (run.remarks for run in ahead if steers and run.remarks.admits(self._remark))
        # Each run that is ahead may take it in, and the first to take a step does.
        self._hosts = list(hosts)
        self._has_turn = asyncio.Event()
        self._is_stopped = False
        self._follows_another_process = False
        self._work: asyncio.Task[None] | None = None
        self.task: asyncio.Task[Answer] = asyncio.create_task(self._live())
        self.task.add_done_callback(lambda _: self._has_turn.set())

    @property
    def ahead(self) -> int:
        """How many turns of its conversation it still waits for."""
        return sum(not task.done() for task in self._ahead)

    @property
    def is_offered(self) -> bool:
        """Whether a run that is under way may take its message in."""
        return bool(self._hosts)

    async def has_joined(self) -> bool:
        """Wait until it is known whether another run took it in."""
        await self._has_turn.wait()
        return self._remark.was_heard

    def stop(self) -> None:
        """Cancel its whole tree. It still gives an answer, which says that it was stopped."""
        self._remark.is_open = False
        if self._work and not self._is_stopped:
            self._work.cancel()
        self._is_stopped = True

    async def answer(self) -> Answer:
        """Wait for the end. Cancelling the wait stops the run."""
        try:
            return await asyncio.shield(self.task)
        except asyncio.CancelledError:
            self.stop()
            await asyncio.wait([self.task])
            raise

    async def _live(self) -> Answer:
        try:
            self._message.check()
            if self.ahead > MOST_QUEUED:
                raise LimitError(f"{MOST_QUEUED} messages are waiting here. Send it again later.")
            await self._record()
        except GoferError as error:
            return Answer(status="error", error=str(error))
        for host in self._hosts:
            host.waiting.append(self._remark)
        await asyncio.to_thread(import_heavy, "subagents.conversations.turn")
        from subagents.conversations.turn import Turn

        turn = Turn(self._context, self.key, self._message, self._at, self.remarks)
        self._work = work = asyncio.create_task(self._take(turn))
        if self._is_stopped:
            work.cancel()
        try:
            await asyncio.wait([work])
        finally:  # Cancelled from outside, as when the event loop ends, it is stored as stopped.
            if not work.cancelling():
                self.stop()
            await asyncio.wait([work])
            answer = await self._finish(turn, None if work.cancelled() else work.exception())
        return answer

    async def _take(self, turn: Turn) -> None:
        if self._ahead:
            await asyncio.wait(self._ahead)
            self._ahead = []
        self._remark.is_open = False
        self._has_turn.set()
        if not self._remark.was_heard:
            await self._wait_for_other_processes()
            await turn.take()

    async def _wait_for_other_processes(self) -> None:
        """Wait for the earlier turns of this conversation that other processes are taking."""
        while self._follows_another_process:
            await asyncio.sleep(_POLL_SECONDS)
            database = self._context.database
            self._follows_another_process = await database.read(self._is_another_process_ahead)

    def _is_another_process_ahead(self, session: Session) -> bool:
        query = (
            select(TurnRow.process)
            .filter_by(conversation=self.key, guild_id=self.caller.guild_id, status="running")
            .where(TurnRow.created_at < self._at, TurnRow.process != self._process.id)
        )
        others = set(session.scalars(query))
        return bool(
            others and others.intersection(living_processes(session, self._context.settings))
        )

    async def _record(self) -> None:
        context = self._context
        row = TurnRow(
            id=self.id,
            conversation=self.key,
            guild_id=self.caller.guild_id,
            user_id=self.caller.user_id,
            created_at=self._at,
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

    async def _finish(self, turn: Turn, failure: BaseException | None) -> Answer:
        has_joined = self._remark.was_heard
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
                messages=await turn.stored(has_joined=has_joined),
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
