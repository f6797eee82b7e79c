import asyncio
import os
import time

import pytest

from subagents.base.process import run_process


@pytest.mark.parametrize("turns", range(1, 8))
async def test_a_program_that_is_cancelled_as_it_starts_takes_its_children_along(tmp_path, turns):
    os.mkfifo(alive := tmp_path / "alive")
    reading = os.open(alive, os.O_RDONLY | os.O_NONBLOCK)
    command = ["sh", "-c", "exec 3>alive; sleep 600 & wait"]
    running = asyncio.create_task(run_process(command, cwd=tmp_path, env=os.environ, timeout=600))
    for _ in range(turns):
        await asyncio.sleep(0)
    time.sleep(0.05)

    running.cancel()
    await asyncio.wait([running], timeout=20)

    os.set_blocking(reading, True)
    assert running.cancelled() and os.read(reading, 1) == b""
    os.close(reading)
