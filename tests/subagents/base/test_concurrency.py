import asyncio

import pytest

from subagents.base.concurrency import for_each


async def test_results_keep_their_order_and_only_so_many_run_at_once():
    running, most = set(), []

    async def double(number):
        running.add(number)
        most.append(len(running))
        for _ in range(9 - number):
            await asyncio.sleep(0)
        running.remove(number)
        return number * 2

    assert await for_each(range(6), double, at_once=2) == [0, 2, 4, 6, 8, 10]
    assert max(most) == 2


async def test_the_first_failure_ends_the_others_before_it_is_raised():
    ended = []

    async def work(number):
        try:
            await asyncio.sleep(60 if number else 0)
            raise ValueError(number)
        finally:
            ended.append(number)

    with pytest.raises(ValueError, match="0"):
        await for_each(range(3), work, at_once=3)

    assert sorted(ended) == [0, 1, 2]
