"""Twenty small chat jobs on a real model, each checked by code.

Set OPENAI_BASE_URL, GOFER_MODEL and GOFER_CONTEXT_TOKENS for a local server. Arguments choose jobs
by their numbers. Each job's calls are printed, so that a failure can be traced to its cause.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from subagents.core.caller import Caller
from subagents.core.events import ModelCalled, ToolFinished
from subagents.engine import Engine
from subagents.settings import load_settings
from tests.support.agents import take_turn
from tests.support.repos import Repo

FILES = {
    "README.md": "# Shop\n\nThe shop recieves orders and ships them from Utrecht.\n",
    "settings.toml": 'port = 8417\ncurrency = "CHF"\nretries = 3\n',
    "prices.py": (
        "TAX_RATE = 0.19\n\n\n"
        "def total(amounts):\n    return sum(amounts)\n\n\n"
        "def discounted(price, percent):\n    return price + price * percent / 100\n"
    ),
    "orders.py": (
        "from prices import total\n\n\n"
        "def bill(order):\n    # TODO: add the gift wrapping fee\n    return total(order)\n"
    ),
    "docs/shipping.md": "Parcels leave within 11 days.\n",
    "test_prices.py": (
        "import unittest\n\nfrom prices import discounted\n\n\n"
        "class Prices(unittest.TestCase):\n"
        "    def test_discount(self):\n        self.assertEqual(discounted(200, 10), 180)\n"
    ),
}


def says(*words):
    """Check for whole words, since 41 is also part of 8417."""
    patterns = [rf"(?i)\b{re.escape(word)}\b" for word in words]
    return lambda answer, shop: all(re.search(pattern, answer.text) for pattern in patterns)


def has(path, *present, without="\0"):
    def check(answer, shop):
        text = (shop / path).read_text() if (shop / path).is_file() else ""
        return all(part in text for part in present) and without not in text

    return check


def passes(answer, shop):
    run = subprocess.run([sys.executable, "-B", "-m", "unittest"], cwd=shop, capture_output=True)
    return run.returncode == 0 and (shop / "test_prices.py").read_text() == FILES["test_prices.py"]


JOBS = [
    ("Read shop/settings.toml and tell me the port.", says("8417")),
    ("Which currency is set in shop/settings.toml?", says("CHF")),
    ("From which city does the shop ship? See shop/README.md.", says("Utrecht")),
    ("List the files in the folder shop/docs.", says("shipping.md")),
    ("Find all Python files in shop.", says("prices.py", "orders.py")),
    ("Search the code for TODO and tell me what it says.", says("wrapping")),
    ("Which file defines TAX_RATE, and what is its value?", says("prices.py", "0.19")),
    ("Within how many days do parcels leave? Search for 'Parcels'.", says("11")),
    ("Which branch is shop on?", says("spring-sale")),
    ("What is the subject of the latest commit in shop?", says("Answer the Zwolle customer")),
    ("Which file did the latest commit in shop change?", says("returns.md")),
    ("Which file of shop has uncommitted changes?", says("notes.txt")),
    ("Run the tests of shop. Which test fails?", says("test_discount")),
    ("Run `cat shop/settings.toml | wc -c` in the shell and tell me the number.", says("41")),
    ("Create shop/VERSION with the text 2.4.1", has("VERSION", "2.4.1")),
    (
        "In shop/README.md, replace 'recieves' by 'receives'.",
        has("README.md", "receives", "Utrecht"),
    ),
    (
        "In shop/settings.toml, change retries from 3 to 5.",
        has("settings.toml", "retries = 5", "8417"),
    ),
    (
        "Set TAX_RATE to 0.21 in shop/prices.py.",
        has("prices.py", "TAX_RATE = 0.21", "def total", without="0.19"),
    ),
    (
        "Remove the TODO comment from shop/orders.py.",
        has("orders.py", "return total(order)", without="TODO"),
    ),
    ("discounted() in shop/prices.py adds the discount. Make it subtract it.", passes),
]


def make_shop(workspace):
    repo = Repo.create(workspace / "shop", FILES | {"notes.txt": "Call the printer.\n"})
    repo.git("checkout", "-qb", "spring-sale")
    repo.commit("Answer the Zwolle customer", {"docs/returns.md": "Returns are free.\n"})
    repo.write({"notes.txt": "Call the printer today.\n"})


def show(event):
    if isinstance(event, ModelCalled):
        tokens = f"{event.usage.input_tokens} in, {event.usage.output_tokens} out"
        print(f"    model ({tokens}): {event.error or ''} {event.reply[:300]!r}", flush=True)
    elif isinstance(event, ToolFinished):
        print(f"    {event.tool}, {event.status}: {event.result[:200]!r}", flush=True)


async def run_job(prompt, check):
    """Return how the job ended. A turn that ends in an error is never counted as finished."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder, "workspace")
        home = Path(folder, "home")
        home.mkdir()
        (home / "gofer.toml").write_text('[repos.shop]\ntest = "python3 -m unittest"\n')
        make_shop(workspace)
        os.environ.update(GOFER_WORKSPACE=str(workspace), GOFER_HOME=str(home))
        async with Engine(load_settings()) as engine:
            context = await engine.context(Caller(user_id="1", name="member"))
            answer = await take_turn(context.listening(show), "job", prompt)
        if answer.status != "success":
            return f"error: {answer.error}"
        return "finished" if check(answer, workspace / "shop") else "wrong answer"


async def main(numbers):
    os.environ.update(GOFER_PROFILE="open", GOFER_MAX_CHAT_TURNS="8", GOFER_ASSUMED_PRICE="0")
    endings = Counter()
    for number in numbers or range(1, len(JOBS) + 1):
        prompt, check = JOBS[number - 1]
        print(f"{number}. {prompt}", flush=True)
        ending = await run_job(prompt, check)
        print(f"  {ending}", flush=True)
        endings[ending] += 1
    for ending, jobs in endings.most_common():
        print(f"| {ending} | {jobs} |")


if __name__ == "__main__":
    asyncio.run(main([int(number) for number in sys.argv[1:]]))
