"""The DBOS workflows of pipelines and test runs, and moving them between queues.

Runs in progress replay these after an upgrade, so keep their names and the order of their steps.
The functions that are not `async` block, so call them in a thread.
"""

from graphlib import TopologicalSorter

from dbos import DBOS, SetWorkflowID, WorkflowHandleAsync

from subagents.jobs.executor import on_engine
from subagents.jobs.queues import own_run_queue, own_task_queue
from subagents.pipelines.runs.steps import DECLINED, steps_of
from subagents.store.workflows import SHARED_TASK_QUEUE, TEST_WORKFLOW
from subagents.testing.run_requests import carry_out_test_request

_POLL_SECONDS = 0.05
_UNFINISHED = ["ENQUEUED", "PENDING"]


def _workflow_id(run: str, round: int) -> str:
    """Return the id of a round's workflow, which the ids of its tasks start with."""
    return f"{run}/{round}/"


@DBOS.workflow(name="pipeline")
async def pipeline_workflow(run: str, round: int) -> None:
    """Queue each task as soon as those that it depends on have completed."""
    graph = TopologicalSorter(await _dependencies(run))
    graph.prepare()
    # By workflow id, the name and the handle of each task that is queued or running.
    waiting: dict[str, tuple[str, WorkflowHandleAsync[str]]] = {}

    async def enqueue(task: str, *, shared: bool) -> None:
        queue = SHARED_TASK_QUEUE if shared else own_task_queue(DBOS.executor_id)
        queue_kind = "shared" if shared else "own"
        with SetWorkflowID(f"{_workflow_id(run, round)}{queue_kind}/{task}"):
            handle = await DBOS.enqueue_workflow_async(queue, task_workflow, run, round, task)
        waiting[handle.workflow_id] = (task, handle)
        if not shared:
            DBOS.wake_queue(queue)

    while True:
        for task in graph.get_ready():
            await enqueue(task, shared=await _goes_to_workers(run, task))
        if not waiting:
            break
        handles = [handle for _, handle in waiting.values()]
        first = await DBOS.wait_first_async(handles, polling_interval_sec=_POLL_SECONDS)
        task, handle = waiting.pop(first.workflow_id)
        state = await handle.get_result()
        # A task has ended, so let the queue start its next one now, and not at its next poll.
        DBOS.wake_queue(own_task_queue(DBOS.executor_id))
        # What depends on a task that did not complete never becomes ready.
        if state == "completed":
            graph.done(task)
        elif state == DECLINED and "/shared/" in handle.workflow_id:
            # A worker could not reach the run's code, so the host does the task.
            await enqueue(task, shared=False)
    await _conclude(run, round)


@DBOS.workflow(name="pipeline-task")
async def task_workflow(run: str, round: int, task: str) -> str:
    return await _perform(run, round, task)


@DBOS.workflow(name=TEST_WORKFLOW)
async def tests_workflow(memo_id: str) -> None:
    """Do a test run for a search in another process."""
    await _run_tests(memo_id)


@DBOS.step(name="run-tests", preemptible=True)
async def _run_tests(memo_id: str) -> None:
    await on_engine(lambda engine: carry_out_test_request(engine, memo_id))


@DBOS.step(name="dependencies")
async def _dependencies(run: str) -> dict[str, list[str]]:
    return await on_engine(lambda engine: steps_of(engine).dependencies(run))


@DBOS.step(name="travels")
async def _goes_to_workers(run: str, task: str) -> bool:
    return await on_engine(lambda engine: steps_of(engine).goes_to_workers(run, task))


@DBOS.step(name="perform", preemptible=True)
async def _perform(run: str, round: int, task: str) -> str:
    return await on_engine(lambda engine: steps_of(engine).perform(run, round, task))


@DBOS.step(name="conclude")
async def _conclude(run: str, round: int) -> None:
    await on_engine(lambda engine: steps_of(engine).conclude(run, round))


def start_round(executor: str, run: str, round: int) -> None:
    """Start a round of a run here, with whatever a former host had begun of it."""
    round_id = _workflow_id(run, round)
    unfinished = DBOS.list_workflows(
        workflow_id_prefix=round_id, status=_UNFINISHED, load_input=False
    )
    former_host_ids = [
        each.workflow_id for each in unfinished if each.queue_name != SHARED_TASK_QUEUE
    ]
    # Move a dead host's tasks before its round's workflow, which may queue more once it resumes.
    task_ids = [id for id in former_host_ids if id != round_id]
    if task_ids:
        DBOS.resume_workflows(task_ids, queue_name=own_task_queue(executor))
    if round_id in former_host_ids:
        DBOS.resume_workflow(round_id, queue_name=own_run_queue(executor))
    else:
        with SetWorkflowID(round_id):
            DBOS.enqueue_workflow(own_run_queue(executor), pipeline_workflow, run, round)
    DBOS.wake_queue(own_run_queue(executor))
    DBOS.wake_queue(own_task_queue(executor))


def take_back_from_workers(executor: str, run: str, round: int) -> None:
    """Move the tasks that wait for a worker to this executor's queue, when no worker is left."""
    waiting = DBOS.list_workflows(
        workflow_id_prefix=_workflow_id(run, round),
        queue_name=SHARED_TASK_QUEUE,
        status="ENQUEUED",
    )
    if waiting:
        ids = [workflow.workflow_id for workflow in waiting]
        DBOS.resume_workflows(ids, queue_name=own_task_queue(executor))


def has_round_ended(run: str, round: int) -> bool:
    workflow = DBOS.get_workflow_status(_workflow_id(run, round))
    return workflow is not None and workflow.status not in _UNFINISHED


def cancel_round(run: str, round: int) -> None:
    running = DBOS.list_workflows(workflow_id_prefix=_workflow_id(run, round), status=_UNFINISHED)
    DBOS.cancel_workflows([workflow.workflow_id for workflow in running], cancel_children=True)
