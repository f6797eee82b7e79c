"""Ways to run async work concurrently, share it between callers, or shield it from a stop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from typing import Any, Generic, TypeVar, overload

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
T = TypeVar("T")


@overload
async def together(a: Awaitable[A], b: Awaitable[B], /) -> tuple[A, B]: ...
@overload
async def together(a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], /) -> tuple[A, B, C]: ...
@overload
async def together(*work: Awaitable[A]) -> tuple[A, ...]: ...


async def together(*work: Awaitable[Any]) -> tuple[Any, ...]:
    """Await all of `work` concurrently and return the results. A failure cancels the rest."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in work]
    try:
        return tuple(await asyncio.gather(*tasks))
    except BaseException:
        await cancel_all(tasks)
        raise


async def cancel_all(running: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel the tasks and wait until they have ended, ignoring their errors."""
    tasks = list(running)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def for_each(items: Iterable[A], work: Callable[[A], Awaitable[B]], at_once: int) -> list[B]:
    """Run `work` on every item, at most `at_once` at a time, and return the results in order."""
    slots = asyncio.Semaphore(at_once)

    async def work_in_slot(item: A) -> B:
        async with slots:
            return await work(item)

    return list(await together(*map(work_in_slot, items)))


async def finish_even_if_cancelled(work: Coroutine[Any, Any, T]) -> T:
    """Await `work` to its end, and only then raise a cancellation that arrived meanwhile.

    A `finally` block is not enough: inside an agent, every further await is cancelled again.
    """
    task = asyncio.create_task(work)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from task.exception()
    return task.result()


class SharedTasks(Generic[T]):
    """Running tasks by key, so that callers who want the same thing wait for one task."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}
        self._waiter_counts: dict[asyncio.Task[T], int] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tasks and not self._tasks[key].done()

    async def share(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Return the result of the task running under `key`, starting `work` if there is none.

        The task is cancelled when the last caller that waits for it leaves.
        """
        if key not in self:
            self._tasks[key] = asyncio.create_task(work())
        task = self._tasks[key]
        self._waiter_counts[task] = self._waiter_counts.get(task, 0) + 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiter_counts[task] -= 1
            if not self._waiter_counts[task]:
                del self._waiter_counts[task]
                # A later caller may have put a new task under the key, after this task ended.
                if self._tasks.get(key) is task:
                    del self._tasks[key]
                if task.cancel():
                    await asyncio.wait([task])
