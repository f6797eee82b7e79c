"""Starting DBOS, and moving workflows between its queues. All of it blocks: use a thread."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from dbos import DBOS, DBOSClient, SetWorkflowID
from dbos._error import DBOSAwaitedWorkflowCancelledError

from subagents.pipelines.runs.workflows import (
    SHARED_QUEUE,
    own_queue,
    pipeline_workflow,
    prefix_of,
    tick_workflow,
)
from subagents.sandbox.bubblewrap import tests_at_once
from subagents.settings import Settings
from subagents.store.workflows import APPLICATION, WORKFLOW_VERSION, system_database
from subagents.testing.testers.workers import TEST_QUEUE

_UNFINISHED = ["ENQUEUED", "PENDING"]
# DBOS has no tick for a time that comes before it has noticed the schedule.
_NEW_SCHEDULES_SECONDS = 3


def launch(settings: Settings, executor: str, *, is_worker: bool, ticks: str | None) -> None:
    """Any process may put a schedule's tick on its queue. Only the bot has `ticks` to take from."""
    url = system_database(settings)
    slots = settings.max_concurrent_subagents if settings.enable_parallel_subagents else 1
    queues = {_runs_queue(executor): (None, 1.0), own_queue(executor): (slots, 0.5)}
    if is_worker:
        queues[SHARED_QUEUE] = (slots, 0.1)
        queues[TEST_QUEUE] = (tests_at_once(settings), 0.1)
    if ticks:
        queues[ticks] = (None, 1.0)
    # With a handler there, DBOS adds none, and its errors go where Gofer's log does.
    log = logging.getLogger("dbos")
    if not log.handlers:
        log.addHandler(logging.NullHandler())
    log.addFilter(_is_fault)
    DBOS(
        config={
            "name": APPLICATION,
            "system_database_url": url,
            "application_version": WORKFLOW_VERSION,
            "executor_id": executor,
            "sys_db_pool_size": 6,
            "use_listen_notify": False,
            "scheduler_polling_interval_sec": _NEW_SCHEDULES_SECONDS,
            "log_level": "ERROR",
        }
    )
    DBOS.listen_queues(list(queues))
    # Before the launch, since afterwards DBOS takes a second to notice a new queue.
    DBOS.migrate(url)
    client = DBOSClient(system_database_url=url, application_name=APPLICATION)
    try:
        for name, (most, pause) in queues.items():
            client.register_queue(name, worker_concurrency=most, polling_interval_sec=pause)
    finally:
        client.destroy()
    DBOS.launch()


def shut_down() -> None:
    DBOS.destroy()


def take_over(executor: str, run: str, round: int) -> None:
    """Start a round here, with whatever a former host had begun of it."""
    prefix = prefix_of(run, round)
    found = DBOS.list_workflows(workflow_id_prefix=prefix, status=_UNFINISHED, load_input=False)
    # A dead host's tasks move before its workflow does, which may add to them.
    own = [it.workflow_id for it in found if it.queue_name != SHARED_QUEUE]
    tasks = [name for name in own if name != prefix]
    if tasks:
        DBOS.resume_workflows(tasks, queue_name=own_queue(executor))
    if prefix in own:
        DBOS.resume_workflow(prefix, queue_name=_runs_queue(executor))
    else:
        with SetWorkflowID(prefix):
            DBOS.enqueue_workflow(_runs_queue(executor), pipeline_workflow, run, round)
    DBOS.wake_queue(_runs_queue(executor))
    DBOS.wake_queue(own_queue(executor))


def take_back(executor: str, run: str, round: int) -> None:
    """Do here what waits for workers, when none is left."""
    found = DBOS.list_workflows(
        workflow_id_prefix=prefix_of(run, round), queue_name=SHARED_QUEUE, status="ENQUEUED"
    )
    if found:
        DBOS.resume_workflows([it.workflow_id for it in found], queue_name=own_queue(executor))


def has_ended(run: str, round: int) -> bool:
    workflow = DBOS.get_workflow_status(prefix_of(run, round))
    return workflow is not None and workflow.status not in _UNFINISHED


def cancel(run: str, round: int) -> None:
    found = DBOS.list_workflows(workflow_id_prefix=prefix_of(run, round), status=_UNFINISHED)
    DBOS.cancel_workflows([workflow.workflow_id for workflow in found], cancel_children=True)


def busy_workers() -> set[str]:
    """The executors that have taken tasks from the shared queue."""
    found = DBOS.list_workflows(queue_name=SHARED_QUEUE, status="PENDING", load_input=False)
    return {workflow.executor_id for workflow in found if workflow.executor_id}


def release(dead: set[str]) -> None:
    """Put what dead executors were doing back on its queue."""
    DBOS.recover_workflows(list(dead))
    for executor in dead:
        DBOS.delete_queue(_runs_queue(executor))
        DBOS.delete_queue(own_queue(executor))


def discard_all_but(runs: set[str]) -> None:
    """Delete old workflows, except those of `runs`."""
    before = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    old = DBOS.list_workflows(end_time=before, has_parent=False, limit=500)
    ids = [it.workflow_id for it in old if it.workflow_id.partition("/")[0] not in runs]
    if ids:
        DBOS.delete_workflows(ids, delete_children=True)


def set_ticks(queue: str, wanted: Mapping[str, tuple[str, str]]) -> None:
    """Have exactly these schedules tick on `queue`. Each id has its cron and its time zone."""
    found = {
        it["schedule_name"]: (it["schedule"], it["cron_timezone"])
        for it in DBOS.list_schedules()
        if it["queue_name"] == queue
    }
    for name in found.keys() - wanted.keys():
        DBOS.delete_schedule(name)
    DBOS.apply_schedules(
        [
            {
                "schedule_name": name,
                "workflow_fn": tick_workflow,
                "schedule": cron,
                "cron_timezone": zone,
                "context": name,
                "queue_name": queue,
            }
            for name, (cron, zone) in wanted.items()
            if found.get(name) != (cron, zone)
        ]
    )


def _is_fault(record: logging.LogRecord) -> bool:
    """DBOS logs a run that someone stopped as an error."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, DBOSAwaitedWorkflowCancelledError)


def _runs_queue(executor: str) -> str:
    return f"gofer-runs-{executor}"
