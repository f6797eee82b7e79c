"""Work done side by side, where the first failure stops the rest and nothing is left running."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar, overload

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
    for task in (tasks := list(running)):
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def for_each(items: Iterable[A], work: Callable[[A], Awaitable[B]], at_once: int) -> list[B]:
    slots = asyncio.Semaphore(at_once)

    async def one(item: A) -> B:
        async with slots:
            return await work(item)

    return list(await together(*map(one, items)))
