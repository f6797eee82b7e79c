"""Work done side by side, shared, or finished although its run is being stopped."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from typing import Any, Generic, TypeVar, overload

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


@overload
async def together(a: Awaitable[A], b: Awaitable[B], /) -> tuple[A, B]: ...
@overload
async def together(a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], /) -> tuple[A, B, C]: ...
@overload
async def together(*work: Awaitable[A]) -> tuple[A, ...]: ...


async def together(*work: Awaitable[Any]) -> tuple[Any, ...]:
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        return tuple(await asyncio.gather(*tasks))
    except BaseException:
        await cancel_all(tasks)
        raise


async def cancel_all(running: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel them, and wait until they have ended, however they end."""
    tasks = list(running)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def for_each(items: Iterable[A], work: Callable[[A], Awaitable[B]], at_once: int) -> list[B]:
    slots = asyncio.Semaphore(at_once)

    async def one(item: A) -> B:
        async with slots:
            return await work(item)

    return list(await together(*map(one, items)))


T = TypeVar("T")


async def finish_even_if_cancelled(work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, and pass a cancellation on only after it.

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
    """Work in flight by key. It is cancelled when the last one waiting for it leaves."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}
        self._waiting: dict[asyncio.Task[T], int] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tasks and not self._tasks[key].done()

    async def share(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if key not in self:
            self._tasks[key] = asyncio.create_task(work())
        task = self._tasks[key]
        self._waiting[task] = self._waiting.get(task, 0) + 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiting[task] -= 1
            if not self._waiting[task]:
                del self._waiting[task]
                if self._tasks.get(key) is task:
                    del self._tasks[key]
                if task.cancel():
                    await asyncio.wait([task])
