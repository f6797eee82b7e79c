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
from subagents.pipelines.runs.contexts import hosting_context
from subagents.pipelines.runs.history import report_on
from subagents.pipelines.runs.patches import restore_work
from subagents.pipelines.runs.plan import RunPlan
from subagents.pipelines.runs.steps import is_outage, steps_of
from subagents.tools.execution import open_workbench

Watcher = Callable[[RunReport], object]

_POLL_SECONDS = 0.1
_CARE_SECONDS = 1.0
_REST = 10


class PipelineRun:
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
        changed: Watcher = lambda report: None,
        *,
        stops_if_cancelled: bool = True,
    ) -> RunReport:
        """Wait for the end, with the listeners and the approver of `context`.

        Unless it `stops_if_cancelled`, a run whose host is cancelled can be adopted.
        """
        activity = ToolActivity()
        database = self._context.database
        try:
            async with (
                context.listening(activity).step("pipeline", self.plan.pipeline.name) as step,
                AsyncExitStack() as duties,
            ):
                try:
                    await self._wait(step, duties, changed)
                except BaseException as error:
                    is_cancelled = isinstance(error, asyncio.CancelledError)
                    is_leaving = is_cancelled and not stops_if_cancelled
                    if (self._is_host or self.is_new) and not is_leaving:
                        with suppress(GoferError):
                            changed(await self.stop())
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
        if self._executor.id:
            await asyncio.to_thread(workflows.cancel_round, self.id, round)
        await self._steps.cancel_tasks(self.id)
        return await self.report()

    async def _wait(self, step: Context, duties: AsyncExitStack, changed: Watcher) -> None:
        database = self._context.database
        seen = -1
        cared = -math.inf
        rested = -math.inf

        def look(session: Session) -> tuple[str, int, str]:
            row = records.run_row(session, self.id)
            return row.state, row.changes, row.host

        while True:
            try:
                state, changes, host = await database.read(look)
                if changes != seen and (state != "running" or time.perf_counter() >= rested):
                    began = time.perf_counter()
                    changed(await self.report())
                    # A report reads every task, so a large run gets fewer of them.
                    seen = changes
                    rested = began + (time.perf_counter() - began) * _REST
                if state != "running":
                    return
                if time.perf_counter() - cared >= _CARE_SECONDS:
                    await self._take_care(step, duties, host)
                    cared = time.perf_counter()
            except (GoferError, SQLAlchemyError) as error:
                if not is_outage(error):
                    raise
                await asyncio.sleep(_CARE_SECONDS)  # The database may come back.
            await asyncio.sleep(_POLL_SECONDS)

    async def _take_care(self, step: Context, duties: AsyncExitStack, host: str) -> None:
        steps = self._steps
        settings = self._context.settings
        database = self._context.database
        me = self._executor.id
        living = await database.read(lambda session: living_processes(session, settings))
        if me not in living or (host != me and host in living):
            return
        if not self._is_host:
            report = await self.report()
            context = await hosting_context(self.plan, report, step)
            if self.id in steps.hosted:
                return
            steps.hosted[self.id] = self.plan, context
            try:
                context = await duties.enter_async_context(open_workbench(context))
                await restore_work(context, self.id)
            finally:
                # Last in, so the tasks have ended by the time that their checkouts are removed.
                duties.push_async_callback(self._step_down)
            steps.hosted[self.id] = (self.plan, context)
            self._is_host = True
        round = await database.write(lambda session: records.adopt(session, settings, self.id, me))
        if round is None:
            return
        if (self.id, round, me) not in steps.begun:
            await asyncio.to_thread(workflows.start_round, me, self.id, round)
            steps.begun.add((self.id, round, me))
        elif await asyncio.to_thread(workflows.has_round_ended, self.id, round):
            await database.write(lambda session: records.end(session, self.id, round))
        elif not any(living.values()):
            await asyncio.to_thread(workflows.take_back_from_workers, me, self.id, round)

    async def _step_down(self) -> None:
        try:
            await self._steps.cancel_tasks(self.id)
        finally:
            del self._steps.hosted[self.id]
            self._is_host = False
