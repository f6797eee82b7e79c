import subprocess
import sys

PROGRAM = """
import asyncio, os, signal
from bot.terminal.console.session import in_context

async def work(context):
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        await asyncio.sleep(60)
    finally:
        await asyncio.sleep(0)
        print("tidied")

signal.signal(signal.SIGINT, signal.SIG_IGN)
try:
    in_context(work)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_sigterm_stops_a_background_job_which_ignores_ctrl_c():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)

    assert printed.split() == ["tidied", "interrupted"]
