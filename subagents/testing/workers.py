"""Handing a test run to the worker processes. DBOS holds only the id of the request's memo."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from sqlalchemy import delete

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.imports import import_heavy
from subagents.core.test_run import TestRun
from subagents.engine import Context, Engine, per_engine
from subagents.inputs.memos import keep_memo, recall_memo
from subagents.jobs.presence import living_processes
from subagents.store.memos import MemoRow
from subagents.store.workflows import (
    APPLICATION,
    TEST_QUEUE,
    TEST_WORKFLOW,
    WORKFLOW_VERSION,
    system_database,
)
from subagents.testing.run_requests import REQUEST_JSON, TestRunRequest

if TYPE_CHECKING:
    from dbos import DBOSClient

_POLL_SECONDS = 0.2


class WorkerPool:
    """The worker processes, as seen by a process that has tests for them to run."""

    def __init__(self, engine: Engine) -> None:
        self._settings = engine.settings
        self._database = engine.database
        self._client: DBOSClient | None = None
        self._connecting = asyncio.Lock()

    async def living(self) -> set[str]:
        """Return the ids of the workers that are alive."""
        processes = await self._database.read(
            lambda session: living_processes(session, self._settings)
        )
        return {process_id for process_id, is_worker in processes.items() if is_worker}

    async def run(self, context: Context, request: TestRunRequest) -> TestRun | None:
        """Have a worker run the tests, and return the result.

        Return None if no worker did: there is none, or it is busy, has declined or has died.
        """
        value = REQUEST_JSON.dump_python(request, mode="json")
        # The request travels in a memo, which is redacted. So one with a secret is not handed over.
        if not await self.living() or context.redact.deep(value) != value:
            return None
        client = await self._connect()
        memo_id = await keep_memo(context, value)
        try:
            await client.enqueue_async(
                {
                    "workflow_name": TEST_WORKFLOW,
                    "queue_name": TEST_QUEUE,
                    "workflow_id": memo_id,
                    "app_version": WORKFLOW_VERSION,
                },
                memo_id,
            )
            await self._wait(client, memo_id)
            result = (await recall_memo(context, memo_id)).get("result")
            return TestRun.from_stored(result) if result else None
        finally:
            await finish_even_if_cancelled(self._withdraw(client, memo_id))

    async def aclose(self) -> None:
        if self._client:
            await asyncio.to_thread(self._client.destroy)

    async def _connect(self) -> DBOSClient:
        """Return the DBOS client, which is made on first use."""
        async with self._connecting:
            await asyncio.to_thread(import_heavy, "dbos")
            from dbos import DBOSClient

            if self._client is None:
                self._client = await asyncio.to_thread(
                    DBOSClient,
                    system_database_url=system_database(self._settings),
                    application_name=APPLICATION,
                )
            return self._client

    async def _wait(self, client: DBOSClient, workflow_id: str) -> None:
        """Wait until the workflow has ended, its worker has died, or none has taken it in time."""
        deadline = time.monotonic() + self._settings.worker_timeout
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            [workflow] = await client.list_workflows_async(
                workflow_ids=[workflow_id], load_input=False
            )
            workers = await self.living()
            may_be_taken = workflow.status == "ENQUEUED" and workers and time.monotonic() < deadline
            is_running = workflow.status == "PENDING" and workflow.executor_id in workers
            if not (may_be_taken or is_running):
                return

    async def _withdraw(self, client: DBOSClient, memo_id: str) -> None:
        """Cancel a test run's workflow if it has not ended, and delete its memo."""
        await client.cancel_workflow_async(memo_id)
        deletion = delete(MemoRow).filter_by(id=memo_id)
        await self._database.write(lambda session: session.execute(deletion))


@per_engine
def workers_of(engine: Engine) -> WorkerPool:
    return WorkerPool(engine)
