"""Starting DBOS, and the queues that its processes take workflows from.

Every function here blocks, so call it in a thread.
"""

import logging
from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dbos import DBOS, DBOSClient
from dbos._error import DBOSAwaitedWorkflowCancelledError

from subagents.sandbox.sandbox import tests_at_once
from subagents.settings import Settings
from subagents.store.workflows import (
    APPLICATION,
    SHARED_TASK_QUEUE,
    TEST_QUEUE,
    WORKFLOW_VERSION,
    system_database,
)

_WORKFLOWS_KEPT_FOR = timedelta(days=1)
_MOST_DELETED_AT_ONCE = 500


@dataclass(frozen=True)
class _Queue:
    name: str
    # How many of its workflows one process runs at once, or None for any number.
    concurrency: int | None
    polling_seconds: float


def own_run_queue(executor: str) -> str:
    """Return the queue of the workflows that direct the runs which `executor` hosts."""
    return f"gofer-runs-{executor}"


def own_task_queue(executor: str) -> str:
    """Return the queue of the tasks that only `executor` may do."""
    return f"gofer-tasks-{executor}"


def launch(settings: Settings, executor: str, *, is_worker: bool) -> None:
    """Start DBOS, listening to this executor's queues and, for a worker, to the shared ones."""
    url = system_database(settings)
    queues = _queues_to_serve(settings, executor, is_worker=is_worker)
    _route_log()
    DBOS(
        config={
            "name": APPLICATION,
            "system_database_url": url,
            "application_version": WORKFLOW_VERSION,
            "executor_id": executor,
            "sys_db_pool_size": 6,
            "use_listen_notify": False,
            # Shutting down waits for this pause to end.
            "notification_listener_polling_interval_sec": 0.05,
            "log_level": "ERROR",
        }
    )
    DBOS.listen_queues([queue.name for queue in queues])
    # The queues are registered before the launch, since later DBOS takes a second to notice one.
    DBOS.migrate(url)
    client = DBOSClient(system_database_url=url, application_name=APPLICATION)
    try:
        for queue in queues:
            client.register_queue(
                queue.name,
                worker_concurrency=queue.concurrency,
                polling_interval_sec=queue.polling_seconds,
            )
    finally:
        client.destroy()
    DBOS.launch()


def shut_down() -> None:
    DBOS.destroy()


def busy_workers() -> set[str]:
    """Return the executors that have taken tasks from the shared queue."""
    workflows = DBOS.list_workflows(
        queue_name=SHARED_TASK_QUEUE, status="PENDING", load_input=False
    )
    return {workflow.executor_id for workflow in workflows if workflow.executor_id}


def requeue_work_of(dead_executors: set[str]) -> None:
    """Put what dead executors were doing back on its queue, and delete their own queues."""
    DBOS.recover_workflows(list(dead_executors))
    for executor in dead_executors:
        DBOS.delete_queue(own_run_queue(executor))
        DBOS.delete_queue(own_task_queue(executor))


def delete_old_workflows(unfinished_runs: Container[str]) -> None:
    """Delete the workflows that are over a day old, except those of `unfinished_runs`."""
    before = (datetime.now(UTC) - _WORKFLOWS_KEPT_FOR).isoformat()
    old = DBOS.list_workflows(end_time=before, has_parent=False, limit=_MOST_DELETED_AT_ONCE)
    ids = [workflow.workflow_id for workflow in old]
    # The id of a pipeline's workflow starts with its run's id and a slash.
    unneeded = [id for id in ids if id.partition("/")[0] not in unfinished_runs]
    if unneeded:
        DBOS.delete_workflows(unneeded, delete_children=True)


def _queues_to_serve(settings: Settings, executor: str, *, is_worker: bool) -> list[_Queue]:
    tasks_at_once = settings.max_concurrent_subagents if settings.enable_parallel_subagents else 1
    queues = [
        _Queue(own_run_queue(executor), concurrency=None, polling_seconds=1.0),
        _Queue(own_task_queue(executor), concurrency=tasks_at_once, polling_seconds=0.5),
    ]
    if is_worker:
        queues.append(_Queue(SHARED_TASK_QUEUE, concurrency=tasks_at_once, polling_seconds=0.1))
        queues.append(_Queue(TEST_QUEUE, concurrency=tests_at_once(settings), polling_seconds=0.1))
    return queues


def _route_log() -> None:
    """Send DBOS's errors to Gofer's log. If its logger has a handler, DBOS adds none."""
    log = logging.getLogger("dbos")
    if not log.handlers:
        log.addHandler(logging.NullHandler())
    log.addFilter(_is_real_error)


def _is_real_error(record: logging.LogRecord) -> bool:
    """Return False for the error that DBOS logs when someone stops a run."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, DBOSAwaitedWorkflowCancelledError)
