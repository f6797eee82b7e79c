import subprocess
import sys

PROGRAM = """
import asyncio
from bot.terminal.console.session import in_context
from tests.support.agents import take_turn

async def work(context):
    await context.database.read(lambda session: None)
    warming = context.engine.runner.warm_up()
    _, answer = await asyncio.gather(warming, take_turn(context, "early", "hello"))
    print(answer.text)

in_context(work)
"""


def test_a_turn_may_start_while_the_model_library_is_still_loading(model):
    model.will("Hello.")

    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "Hello.\n"
