"""The DBOS workflows. They run on DBOS's own event loop, and hand each step to the engine's.

Runs in progress replay these after an upgrade: keep their names, and the order of their steps.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from dataclasses import dataclass
from datetime import datetime
from graphlib import TopologicalSorter
from typing import Any, Protocol, TypeVar

from dbos import DBOS, SetWorkflowID, WorkflowHandleAsync

from subagents.pipelines.runs.ticks import TickListener
from subagents.testing.testers.workers import TEST_WORKFLOW

T = TypeVar("T")

SHARED_QUEUE = "gofer-tasks"
# A worker's answer when it cannot see the run's code.
DECLINED = "declined"
_POLL_SECONDS = 0.05


class Steps(Protocol):
    async def dependencies(self, run: str) -> dict[str, list[str]]: ...

    async def travels(self, run: str, task: str) -> bool: ...

    async def perform(self, run: str, round: int, task: str) -> str: ...

    async def conclude(self, run: str, round: int) -> None: ...


@dataclass
class Binding:
    """DBOS is one per process, and so is the executor that its workflows call."""

    steps: Steps
    loop: asyncio.AbstractEventLoop
    # Does the test run with that id, for a search in another process.
    run_tests: Callable[[str], Coroutine[Any, Any, None]]
    ticks: TickListener


bound: list[Binding] = []


def own_queue(executor: str) -> str:
    return f"gofer-tasks-{executor}"


def prefix_of(run: str, round: int) -> str:
    """The id of a round's workflow, and the start of its tasks' ids."""
    return f"{run}/{round}/"


@DBOS.workflow(name="pipeline")
async def pipeline_workflow(run: str, round: int) -> None:
    graph = TopologicalSorter(await _dependencies(run))
    graph.prepare()
    waiting: dict[str, tuple[str, WorkflowHandleAsync[str]]] = {}

    async def enqueue(task: str, *, shared: bool) -> None:
        queue = SHARED_QUEUE if shared else own_queue(DBOS.executor_id)
        with SetWorkflowID(f"{prefix_of(run, round)}{'shared' if shared else 'own'}/{task}"):
            handle = await DBOS.enqueue_workflow_async(queue, task_workflow, run, round, task)
        waiting[handle.workflow_id] = (task, handle)
        if not shared:
            DBOS.wake_queue(queue)

    while True:
        for task in graph.get_ready():
            await enqueue(task, shared=await _travels(run, task))
        if not waiting:
            break
        handles = [handle for _, handle in waiting.values()]
        first = await DBOS.wait_first_async(handles, polling_interval_sec=_POLL_SECONDS)
        task, handle = waiting.pop(first.workflow_id)
        state = await handle.get_result()
        DBOS.wake_queue(own_queue(DBOS.executor_id))
        # What depends on a task that did not complete never becomes ready.
        if state == "completed":
            graph.done(task)
        elif state == DECLINED and "/shared/" in handle.workflow_id:
            await enqueue(task, shared=False)
    await _conclude(run, round)


@DBOS.workflow(name="pipeline-task")
async def task_workflow(run: str, round: int, task: str) -> str:
    return await _perform(run, round, task)


@DBOS.workflow(name=TEST_WORKFLOW)
async def tests_workflow(job: str) -> None:
    await _run_tests(job)


@DBOS.workflow(name="tick")
async def tick_workflow(at: datetime, schedule: str) -> None:
    await _on_engine(bound[0].ticks.hear(schedule, at))


@DBOS.step(name="run-tests", preemptible=True)
async def _run_tests(job: str) -> None:
    await _on_engine(bound[0].run_tests(job))


@DBOS.step(name="dependencies")
async def _dependencies(run: str) -> dict[str, list[str]]:
    return await _on_engine(bound[0].steps.dependencies(run))


@DBOS.step(name="travels")
async def _travels(run: str, task: str) -> bool:
    return await _on_engine(bound[0].steps.travels(run, task))


@DBOS.step(name="perform", preemptible=True)
async def _perform(run: str, round: int, task: str) -> str:
    return await _on_engine(bound[0].steps.perform(run, round, task))


@DBOS.step(name="conclude")
async def _conclude(run: str, round: int) -> None:
    await _on_engine(bound[0].steps.conclude(run, round))


async def _on_engine(work: Coroutine[Any, Any, T]) -> T:
    # In an empty context, or DBOS would take the engine's tasks for a part of the workflow.
    future = Context().run(asyncio.run_coroutine_threadsafe, work, bound[0].loop)
    return await asyncio.wrap_future(future)
