"""Following a run to its end, as its host where it has no other."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from subagents.agents.result import ToolActivity
from subagents.base.errors import GoferError
from subagents.engine import Context
from subagents.jobs.executor import executor_of
from subagents.jobs.presence import living_processes
from subagents.pipelines.report import RunReport
from subagents.pipelines.runs import records, workflows
from subagents.pipelines.runs.contexts import PreparedRun, hosting_context
from subagents.pipelines.runs.history import report_on
from subagents.pipelines.runs.patches import restore_work
from subagents.pipelines.runs.plan import RunPlan
from subagents.pipelines.runs.steps import is_outage, steps_of
from subagents.tools.execution import open_workbench

ReportListener = Callable[[RunReport], object]

_POLL_SECONDS = 0.1
# A follower checks this often that the run has a host, and that the host's workflow goes on.
_SUPERVISE_SECONDS = 1.0
# Making a report reads every task. Reports are spaced by this many times the duration of the last,
# so a large run gets fewer of them.
_REPORT_SPACING = 10


class PipelineRun:
    """A stored run that this process follows, and hosts if no other living process does."""

    def __init__(self, context: Context, id: str, plan: RunPlan, *, is_new: bool = False) -> None:
        self.id = id
        self.plan = plan
        self.is_new = is_new
        self._context = context
        self._executor = executor_of(context.engine)
        self._steps = steps_of(context.engine)
        self._is_host = False

    async def report(self) -> RunReport:
        return await report_on(self._context, self.id)

    async def follow(
        self,
        context: Context,
        on_change: ReportListener = lambda report: None,
        *,
        stops_if_cancelled: bool = True,
    ) -> RunReport:
        """Wait until the run ends, and return its report. `on_change` gets the reports on the way.

        The listeners and the approver are those of `context`. Cancelling this call stops a run
        that is hosted or was started here. With `stops_if_cancelled=False`, the run is left for
        another process to adopt instead.
        """
        activity = ToolActivity()
        database = self._context.database
        try:
            async with (
                context.listening(activity).step("pipeline", self.plan.pipeline.name) as step,
                AsyncExitStack() as cleanup,
            ):
                try:
                    await self._wait_for_end(step, cleanup, on_change)
                except BaseException as error:
                    is_cancelled = isinstance(error, asyncio.CancelledError)
                    is_leaving = is_cancelled and not stops_if_cancelled
                    if (self._is_host or self.is_new) and not is_leaving:
                        with suppress(GoferError):
                            on_change(await self.stop())
                    raise
        finally:
            files = {file.name: file.data for file in activity.produced}
            if files:
                await database.write(lambda session: records.attach(session, self.id, files))
        return await self.report()

    async def stop(self) -> RunReport:
        """End the run and its tasks, wherever they are. What has completed is kept."""
        database = self._context.database
        round = await database.write(lambda session: records.stop(session, self.id))
        if self._executor.id:  # DBOS runs in this process only while the executor has an id.
            await asyncio.to_thread(workflows.cancel_round, self.id, round)
        await self._steps.cancel_tasks(self.id)
        return await self.report()

    async def _wait_for_end(
        self, step: Context, cleanup: AsyncExitStack, on_change: ReportListener
    ) -> None:
        """Poll the run until it ends. Report its changes, and supervise it meanwhile."""
        database = self._context.database
        reported_changes = -1
        supervised_at = -math.inf
        next_report_at = -math.inf

        def read_progress(session: Session) -> tuple[str, int, str]:
            row = records.run_row(session, self.id)
            return row.state, row.changes, row.host

        while True:
            try:
                state, changes, host = await database.read(read_progress)
                is_report_due = state != "running" or time.perf_counter() >= next_report_at
                if changes != reported_changes and is_report_due:
                    began = time.perf_counter()
                    on_change(await self.report())
                    reported_changes = changes
                    next_report_at = began + (time.perf_counter() - began) * _REPORT_SPACING
                if state != "running":
                    return
                if time.perf_counter() - supervised_at >= _SUPERVISE_SECONDS:
                    await self._supervise(step, cleanup, host)
                    supervised_at = time.perf_counter()
            except (GoferError, SQLAlchemyError) as error:
                if not is_outage(error):
                    raise
                await asyncio.sleep(_SUPERVISE_SECONDS)  # The database may come back.
            await asyncio.sleep(_POLL_SECONDS)

    async def _supervise(self, step: Context, cleanup: AsyncExitStack, host: str) -> None:
        """Keep the run going from this process, unless its `host` is another living process.

        This starts the workflow of the run's round, ends the run once that workflow has ended, and
        takes tasks back from the shared queue when no worker is left.
        """
        settings = self._context.settings
        database = self._context.database
        executor_id = self._executor.id
        living = await database.read(lambda session: living_processes(session, settings))
        has_other_host = host != executor_id and host in living
        if executor_id not in living or has_other_host:
            return
        if not self._is_host:
            await self._start_hosting(step, cleanup)
        if not self._is_host:  # Another follower in this process hosts the run.
            return
        round = await database.write(
            lambda session: records.adopt(session, settings, self.id, executor_id)
        )
        if round is None:
            return
        has_workers = any(living.values())
        if (self.id, round, executor_id) not in self._steps.begun:
            await asyncio.to_thread(workflows.start_round, executor_id, self.id, round)
            self._steps.begun.add((self.id, round, executor_id))
        elif await asyncio.to_thread(workflows.has_round_ended, self.id, round):
            await database.write(lambda session: records.end(session, self.id, round))
        elif not has_workers:
            await asyncio.to_thread(workflows.take_back_from_workers, executor_id, self.id, round)

    async def _start_hosting(self, step: Context, cleanup: AsyncExitStack) -> None:
        """Set up the context and the checkouts for the run's tasks, until `cleanup` closes.

        Do nothing if another follower in this process hosts the run already.
        """
        hosted = self._steps.hosted
        context = await hosting_context(self.plan, await self.report(), step)
        if self.id in hosted:
            return
        # Claim the run before the next await. The entry is replaced once it has a workbench.
        hosted[self.id] = PreparedRun(self.plan, context)
        try:
            context = await cleanup.enter_async_context(open_workbench(context))
            await restore_work(context, self.id)
        finally:
            # The last callback pushed runs first, so the tasks end before their checkouts go.
            cleanup.push_async_callback(self._stop_hosting)
        hosted[self.id] = PreparedRun(self.plan, context)
        self._is_host = True

    async def _stop_hosting(self) -> None:
        """Cancel the run's tasks in this process, and give up being its host."""
        try:
            await self._steps.cancel_tasks(self.id)
        finally:
            del self._steps.hosted[self.id]
            self._is_host = False
