"""Handing a test run to the pipelines' workers. DBOS holds only the id of the job's memo."""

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


class Workers:
    def __init__(self, engine: Engine) -> None:
        self._settings = engine.settings
        self._database = engine.database
        self._client: DBOSClient | None = None
        self._connecting = asyncio.Lock()

    async def living(self) -> set[str]:
        living = await self._database.read(
            lambda session: living_processes(session, self._settings)
        )
        return {id for id, is_worker in living.items() if is_worker}

    async def run(self, context: Context, job: TestRunRequest) -> TestRun | None:
        """None if no worker did it: there is none, or it is busy, has declined or has died."""
        value = REQUEST_JSON.dump_python(job, mode="json")
        # A memo is redacted, which would spoil a command that holds a secret.
        if not await self.living() or context.redact.deep(value) != value:
            return None
        client = await self._connect()
        id = await keep_memo(context, value)
        try:
            await client.enqueue_async(
                {
                    "workflow_name": TEST_WORKFLOW,
                    "queue_name": TEST_QUEUE,
                    "workflow_id": id,
                    "app_version": WORKFLOW_VERSION,
                },
                id,
            )
            await self._wait(client, id)
            result = (await recall_memo(context, id)).get("result")
            return TestRun(**result) if result else None
        finally:
            await finish_even_if_cancelled(self._withdraw(client, id))

    async def aclose(self) -> None:
        if self._client:
            await asyncio.to_thread(self._client.destroy)

    async def _connect(self) -> DBOSClient:
        async with self._connecting:
            await asyncio.to_thread(import_heavy, "dbos")
            from dbos import DBOSClient

            self._client = self._client or await asyncio.to_thread(
                DBOSClient,
                system_database_url=system_database(self._settings),
                application_name=APPLICATION,
            )
            return self._client

    async def _wait(self, client: DBOSClient, id: str) -> None:
        patience = time.monotonic() + self._settings.worker_timeout
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            [workflow] = await client.list_workflows_async(workflow_ids=[id], load_input=False)
            living = await self.living()
            is_queued = workflow.status == "ENQUEUED" and living and time.monotonic() < patience
            if not (is_queued or (workflow.status == "PENDING" and workflow.executor_id in living)):
                return

    async def _withdraw(self, client: DBOSClient, id: str) -> None:
        await client.cancel_workflow_async(id)
        await self._database.write(lambda it: it.execute(delete(MemoRow).filter_by(id=id)))


@per_engine
def workers_of(engine: Engine) -> Workers:
    return Workers(engine)
