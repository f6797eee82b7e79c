"""Starting jobs, seeing them through to their delivery, and resuming the abandoned ones."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from subagents.base.concurrency import cancel_all, finish_even_if_cancelled
from subagents.base.errors import GoferError
from subagents.core.caller import Caller
from subagents.engine import Context, Engine, per_engine
from subagents.jobs import outbox, records
from subagents.jobs.front_end import FrontEnd, Place, Post, Recipient, ServiceUnreachable
from subagents.jobs.job import Job, JobKind, JobWork, TryAgainLater
from subagents.jobs.presence import living_processes, this_process
from subagents.jobs.records import ChannelSight, JobRecord, JobReport
from subagents.jobs.results import JobFailed, JobInterrupted, RequestWithdrawn
from subagents.store.jobs import JobRow

log = logging.getLogger(__name__)

# A job that was under way in this many crashes may be their cause.
MOST_CRASHES = 5
_LONGEST_DELAY = timedelta(minutes=5)
_SHUTDOWN_SECONDS = 8


async def _report_interruption(job: Job) -> JobInterrupted:
    return JobInterrupted()


# For work that is started with a function of its own, and is not repeated after a crash.
ONE_OFF = JobKind("one-off", _report_interruption)


def new_job_id() -> str:
    return os.urandom(8).hex()


class JobRunner:
    """The jobs of one process. A front end has to `connect` before any can run."""

    front_end: FrontEnd

    def __init__(self, engine: Engine) -> None:
        # The jobs that this process holds, by id.
        self.jobs: dict[str, Job] = {}
        self._engine = engine
        self._process = this_process(engine)
        self._kinds: dict[str, JobKind] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        # Changes that could not be stored because the database was down.
        self._unsaved: list[Callable[[Session], object]] = []
        self.is_closing = False

    @property
    def is_connected(self) -> bool:
        """Whether there is a front end to report to. A terminal command has none."""
        return bool(self._kinds)

    def connect(self, front_end: FrontEnd, kinds: Iterable[JobKind]) -> None:
        """Say where jobs report, and which kinds this process can resume."""
        self.front_end = front_end
        self._kinds = {kind.name: kind for kind in (ONE_OFF, *kinds)}

    # Starting

    async def create(
        self,
        kind: JobKind,
        context: Context,
        place: Place,
        recipient: Recipient,
        request: dict[str, Any],
        job_id: str | None = None,
    ) -> Job | None:
        """Store a job for the caller of `context`, which must then be given to `run`.

        Return None if a job with this id exists, as when another bot has heard the same message.
        """
        record = JobRecord(
            id=job_id or new_job_id(),
            kind=kind.name,
            user_id=context.caller.user_id,
            request=context.redact.deep(request),
            report=JobReport(place=place, made_for=ChannelSight.of(context.caller, context.scope)),
        )
        if not await self._add(record):
            return None
        return self._hold(record, kind, recipient=recipient, context=context)

    async def run(self, job: Job, work: JobWork | None = None) -> None:
        """Do a job and deliver its result.

        `work`, if given, is done in place of the work of the job's kind. It is not stored, so a job
        that is resumed after a crash does its kind's work.
        """
        if self.is_closing and job.kind.stops_at_shutdown:
            job.stop()
        await self._start(job, work or job.kind.work)

    async def send(
        self,
        job_id: str,
        caller: Caller,
        place: Place,
        result: object,
        *,
        kind: JobKind = ONE_OFF,
        request: dict[str, Any] | None = None,
        only_if: Callable[[Session], bool] = lambda session: True,
    ) -> JobReport | None:
        """Deliver a result that needs no more work, and return how that went.

        The result is taken to be about the repositories that `caller` can see. `only_if` runs in
        the transaction that stores the messages. Return None, and send nothing, if it returns False
        or if a job with this id has been stored before.
        """
        made_for = ChannelSight.of(caller, await self._engine.scope(caller))
        record = JobRecord(
            id=job_id,
            kind=kind.name,
            user_id=place.user_id,
            request=request or {},
            report=JobReport(place=place, made_for=made_for, tried_at=self.front_end.now()),
            state="delivering",
            posts=await self.front_end.recipient(place).render(result),
        )
        if not await self._add(record, only_if):
            return None
        await self.run(self._hold(record, kind))
        return record.report

    async def _add(
        self, record: JobRecord, only_if: Callable[[Session], bool] = lambda session: True
    ) -> bool:
        """Store a job as this process's. Return False if its id is taken or `only_if` refuses."""

        def add(session: Session) -> bool:
            if session.get(JobRow, record.id) or not only_if(session):
                return False
            return records.add_job(session, record, self._process.id)

        return await self._process.write(add)

    def _hold(
        self,
        record: JobRecord,
        kind: JobKind,
        recipient: Recipient | None = None,
        context: Context | None = None,
    ) -> Job:
        """Return a new `Job` for a stored record, and list it among the jobs of this process."""
        job = Job(
            self._engine,
            self.front_end,
            kind,
            record,
            siblings=self.jobs.values(),
            recipient=recipient,
            context=context,
        )
        self.jobs[job.id] = job
        return job

    def _start(self, job: Job, work: JobWork) -> asyncio.Task[None]:
        """Start the task that does and delivers a job. The job is unlisted when the task ends."""

        def forget(task: asyncio.Task[None]) -> None:
            # A job that was put off may already have been resumed, under the same id.
            if self._tasks.get(job.id) is task:
                del self._tasks[job.id]
            if self.jobs.get(job.id) is job:
                del self.jobs[job.id]

        task = asyncio.create_task(self._work_and_deliver(job, work))
        self._tasks[job.id] = task
        task.add_done_callback(forget)
        return task

    # Resuming

    async def recover(self) -> None:
        """Resume every job that no living process holds, without waiting for their ends."""
        database = self._engine.database
        if not database.exists:
            return
        while self._unsaved:
            await database.write(self._unsaved[0])
            del self._unsaved[0]
        settings = self._engine.settings
        now = self.front_end.now()
        abandoned = await database.read(
            lambda session: records.abandoned_jobs(session, settings, now)
        )
        for row in abandoned:
            if row.kind in self._kinds and await self.front_end.serves(row.guild_id):
                await self.resume(row.id)

    async def resume(self, job_id: str) -> None:
        """Start a stored job in the background, unless a living process holds it."""
        if self.is_closing:
            return
        claim = partial(
            records.claim_job,
            settings=self._engine.settings,
            job_id=job_id,
            process=self._process.id,
        )
        record = await self._process.write(claim)
        if record is None:
            return
        job = self._hold(record, self._kinds[record.kind])
        job.is_resumed = True
        self._start(job, self._tidy_up_and_work)

    async def _tidy_up_and_work(self, job: Job) -> object:
        """Deal with the messages that a dead process left, and then go on with its job."""
        report = job.report
        if job.record.crashes and report.status is None:
            report.status = await job.recipient.find_status(job.id)
        for message in report.open_requests:
            [withdrawn] = await job.recipient.render(RequestWithdrawn())
            await job.recipient.edit(message, withdrawn)
        report.open_requests = []
        if job.record.crashes >= MOST_CRASHES:
            raise GoferError(
                f"Gofer went down {MOST_CRASHES} times during this job, so it was given up. "
                "Whoever runs Gofer will find the cause in its log."
            )
        return await job.kind.work(job)

    # From the work to the end

    async def _work_and_deliver(self, job: Job, work: JobWork) -> None:
        """Do `work` unless the job has its result already, deliver the result, and end the job.

        A job that is cancelled or has to wait is given back, for a recovery round to resume.
        """
        try:
            if job.is_resumed and job.record.state == "delivering":
                await outbox.withdraw_if_out_of_sight(job)
            has_result = job.record.state == "delivering"
            if not has_result and not await self._work_and_store_result(job, work):
                return
            if await outbox.deliver(job, is_repeat=has_result and job.is_resumed):
                await self._end(job)
        except asyncio.CancelledError:
            await finish_even_if_cancelled(self._write_now_or_later(job.prepare_save(process=None)))
            raise
        except GoferError as reason:  # The work's own failure is a result, and does not get here.
            log.info("The job %s is put off. %s", job.id, reason)
            await self._put_off(job)
        except Exception:
            log.exception("The job %s failed unexpectedly.", job.id)
            job.report.was_refused = True
            job.report.was_lost = True
            await self._end(job)

    async def _work_and_store_result(self, job: Job, work: JobWork) -> bool:
        """Put the result in the outbox, and return False if another process has taken over."""
        posts: list[Post]
        try:
            try:
                result = await work(job)
            finally:
                await job.freeze_progress()
            posts = [] if result is None else await job.recipient.render(result)
        except (TryAgainLater, ServiceUnreachable):
            raise
        except Exception as error:
            posts = await job.recipient.render(JobFailed(error))
        job.record.posts = posts
        job.record.state = "delivering"
        job.report.tried_at = self.front_end.now()
        job.report.delayed_since = None
        return await job.save(posts=posts)

    async def _put_off(self, job: Job) -> None:
        """Give the job back. Each delay is as long as all before it together, up to a limit."""
        now = self.front_end.now()
        job.report.delayed_since = job.report.delayed_since or now
        delay = min(now - job.report.delayed_since, _LONGEST_DELAY)
        release = job.prepare_save(process=None, retry_at=now + delay, posts=job.record.posts)
        await self._write_now_or_later(release)

    async def _end(self, job: Job) -> None:
        """Mark the job as done, erase its content, and start any job that `on_done` returns."""
        job.record.state = "done"
        mark_done = job.prepare_save(process=None, request={}, report={}, posts=[])
        following: list[JobRecord] = []

        def end(session: Session) -> None:
            # The row is gone if the job's owner has asked to be forgotten.
            is_stored = session.get(JobRow, job.id) is not None
            if not (mark_done(session) and is_stored and job.kind.on_done):
                return
            next_job = job.kind.on_done(session, job.record)
            if next_job and records.add_job(session, next_job):
                following.append(next_job)

        await self._write_now_or_later(end)
        for next_job in following:
            with suppress(GoferError):  # The next recovery round starts it.
                await self.resume(next_job.id)

    async def _write_now_or_later(self, change: Callable[[Session], object]) -> None:
        """Make a change to the database, now or else in the next recovery round."""
        try:
            await self._engine.database.write(change)
        except GoferError as error:
            log.warning("The state of a job was not saved yet. %s", error)
            self._unsaved.append(change)

    # Stopping

    def stoppable(self) -> list[Job]:
        """Return the jobs of this process that Stop would end."""
        return [job for job in self.jobs.values() if job.can_stop]

    async def is_busy_elsewhere(self, guild_id: str | None, channel_id: str) -> bool:
        """Return whether another living process is at work on a job in this channel."""
        if not self._engine.database.exists:
            return False

        def look(session: Session) -> bool:
            others = set(living_processes(session, self._engine.settings)) - {self._process.id}
            rows = records.unfinished_jobs(session, guild_id=guild_id, state="working")
            reports = [records.report_of(row) for row in rows if row.process in others]
            channels = {report.place.channel_id for report in reports}
            channels |= {report.status.channel_id for report in reports if report.status}
            return channel_id in channels

        return await self._engine.database.read(look)

    async def aclose(self) -> None:
        """Stop the jobs that cannot be resumed, and give the others back."""
        self.is_closing = True
        stopping = [job for job in self.jobs.values() if job.kind.stops_at_shutdown]
        for job in stopping:
            job.stop()
        tasks = [self._tasks[job.id] for job in stopping if job.id in self._tasks]
        if tasks:
            await asyncio.wait(tasks, timeout=_SHUTDOWN_SECONDS)
        await cancel_all(self._tasks.values())


@per_engine
def job_runner(engine: Engine) -> JobRunner:
    # The engine closes its services in reverse order of creation. Creating the model runner first
    # lets the jobs end before their model clients are closed.
    _ = engine.runner
    return JobRunner(engine)
