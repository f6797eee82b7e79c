"""A job while this process holds it, and what makes a kind of job."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from sqlalchemy.orm import Session

from subagents.base.concurrency import cancel_all
from subagents.base.errors import GoferError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.caller import Caller
from subagents.engine import Context, Engine
from subagents.jobs.front_end import (
    ChannelDeleted,
    FrontEnd,
    MessageAddress,
    OwnerNotServed,
    Place,
    Post,
    Recipient,
    ServiceUnreachable,
)
from subagents.jobs.presence import this_process
from subagents.jobs.records import ChannelSight, JobRecord, update_job
from subagents.jobs.status import StatusEditor, seconds_between_edits

log = logging.getLogger(__name__)

T = TypeVar("T")

# Does a job, and returns a result for the front end to render, or None to post nothing.
JobWork = Callable[["Job"], Awaitable[object]]


class TryAgainLater(GoferError):
    """A job cannot go on now. It is put off, and a later recovery round resumes it."""


@dataclass(frozen=True)
class JobKind:
    """One kind of job. Its name is stored, so it never changes."""

    name: str
    # It is called again after a crash, so it must go by the request, and repeat nothing unsafe.
    work: JobWork
    # Runs in the transaction that ends the job, and may return a job that is to follow.
    on_done: Callable[[Session, JobRecord], JobRecord | None] | None = None
    # Whether a shutdown stops the job. Any other is left for the next process to resume.
    stops_at_shutdown: bool = False


class Job:
    """A job that this process holds: its request, its owner, its progress and Stop."""

    def __init__(
        self,
        engine: Engine,
        front_end: FrontEnd,
        kind: JobKind,
        record: JobRecord,
        *,
        siblings: Collection[Job],
        recipient: Recipient | None = None,
        context: Context | None = None,
    ) -> None:
        """Give `recipient` and `context` for a job that someone is asking for just now."""
        self.engine = engine
        self.front_end = front_end
        self.kind = kind
        self.record = record
        self.id = record.id
        self.request = record.request
        self.report = record.report
        self.recipient = recipient or front_end.recipient(record.report.place)
        # Whether the job comes from the database, so that an earlier process may have done a part.
        self.is_resumed = False
        # The channel in which the job began. The job may move on to a thread.
        self.first_channel_id = record.report.place.channel_id
        self.stopped_by: str | None = None
        self._context = context
        self._siblings = siblings
        self._on_stop: Callable[[], object] | None = None
        self._status_editor: StatusEditor[Post] | None = None

    @property
    def place(self) -> Place:
        return self.report.place

    def move_to(self, place: Place) -> None:
        """Report to another place from now on."""
        self.report.place = place
        self.recipient = self.front_end.recipient(place)

    async def owner_context(self) -> Context:
        """Return the owner's context, with the permissions that they have now."""
        if self._context is None:
            self._context = await self._make_context()
            self.report.made_for = ChannelSight.of(self._context.caller, self._context.scope)
        return self._context

    async def _make_context(self) -> Context:
        """Return a new context for the owner or, if the job has no owner, for its channel."""
        place = self.place
        if self.record.user_id is None:
            caller = Caller(
                user_id=f"{self.kind.name}:{place.channel_id}",
                name=self.kind.name,
                guild_id=place.guild_id,
                channel_id=place.channel_id,
                parent_channel_id=self.request.get("parent_channel_id"),
            )
            return await self.engine.context(caller)
        try:
            return await self.front_end.context_for(self.record.user_id, place)
        except OwnerNotServed:
            # Someone who is no longer served gets no direct message either.
            self.report.place = replace(place, user_id=None)
            raise

    async def ask_approval(self, request: ApprovalRequest) -> Verdict:
        """Ask in the job's place. After a crash, a request that was left open is withdrawn."""

        async def store_open_requests(messages: Sequence[MessageAddress]) -> None:
            self.report.open_requests = list(messages)
            await self.save()

        return await self.recipient.ask(request, store_open_requests)

    # Storing

    def prepare_save(self, **columns: Any) -> Callable[[Session], bool]:
        """Return the change that stores the job as it is now, for use in a larger transaction.

        `columns` are further values for the job's row. The change returns False if another process
        has taken the job over.
        """
        values = self.record.columns() | columns
        return partial(
            update_job, job_id=self.id, holder=this_process(self.engine).id, values=values
        )

    async def save(self, **columns: Any) -> bool:
        """Store the job, and return False if another process has taken it over.

        A database that is down does not end the job, since its result may already be paid for.
        """
        try:
            return await self.engine.database.write(self.prepare_save(**columns))
        except GoferError as error:
            log.warning("The job %s was not saved. %s", self.id, error)
            return True

    async def checkpoint(self, **values: Any) -> None:
        """Add `values` to the request. If they cannot be stored, the job goes no further."""
        self.request.update(values)
        if not await self.engine.database.write(self.prepare_save()):
            raise GoferError("Another process has taken this job over.")

    # Progress

    async def show_progress(
        self, describe: Callable[[], object], is_waiting: Callable[[], bool] = lambda: False
    ) -> None:
        """Post the status message, and keep it up to date with what `describe` returns.

        A job that is resumed goes on in the message that it had. While `is_waiting` returns True,
        as for an approval, the message is redrawn only after `note_progress`.
        """

        def draw() -> Post:
            return self.recipient.render_status(describe(), self.id)

        post = draw()
        message = self.report.status
        with suppress(ServiceUnreachable, ChannelDeleted):  # The result may still get through.
            has_reused_message = message and await self.recipient.edit(message, post)
            if not has_reused_message:
                key = f"{self.id} {self.record.crashes}"
                message = await self.recipient.post(post, key)
        if message is None:
            return
        edit = partial(self.recipient.edit, message)
        self._status_editor = StatusEditor(
            edit, post, draw=draw, is_waiting=is_waiting, pause=self._edit_pause
        )
        self.report.status = message
        await self.save()
        self.note_progress()

    def note_progress(self) -> None:
        """Have the status message redrawn soon."""
        if self._status_editor:
            self._status_editor.note_news()

    async def freeze_progress(self) -> None:
        """Stop redrawing the status message."""
        if self._status_editor:
            await self._status_editor.freeze()

    def _edit_pause(self) -> float:
        """Return the seconds between two edits of the status, which grow with the jobs at work."""
        working_jobs = [job for job in self._siblings if job.can_stop]
        jobs_in_channel = [
            job for job in working_jobs if job.first_channel_id == self.first_channel_id
        ]
        return seconds_between_edits(max(len(jobs_in_channel), 1), len(working_jobs))

    # Stopping

    @property
    def can_stop(self) -> bool:
        """Whether the job is at work on something that Stop would end."""
        return self._on_stop is not None and self.record.state == "working"

    def on_stop(self, stop_work: Callable[[], object]) -> None:
        """Say how Stop ends the work."""
        self._on_stop = stop_work

    def stop(self, by: str | None = None) -> None:
        """Stop the work for the person called `by`, or with None for a shutdown."""
        self.stopped_by = self.stopped_by or by
        if self._on_stop:
            self._on_stop()

    async def unless_stopped(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Await `work`, and return None if Stop cancels it."""
        task = asyncio.create_task(work)
        self.on_stop(task.cancel)
        try:
            await asyncio.wait([task])
        finally:
            await cancel_all([task])
        return None if task.cancelled() else task.result()
