"""What explain and summarize cost as the input grows, and redaction's time on hostile text."""

import asyncio
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.errands import explain, summarize
from subagents.inputs.material import from_bytes
from subagents.secrets.redaction import Redactor
from subagents.settings import load_settings
from tests.support.model_server import ModelServer
from tests.support.reading import EXPLAINED, SHOP, TRACEBACK, noise, worst_dollars
from tests.support.repos import Repo

SIZES = {"1 KB": 1e3, "100 KB": 1e5, "5 MB": 5e6, "50 MB": 5e7}
HOSTILE = ["-----BEGIN PRIVATE" + " KEY-----", "sk-", "eyJ.eyJ", "://a:", "token=", 'secret="', "M"]
ROUNDS = 3


async def errands(server):
    print("| Log | Errand | Own time | Against reading its lines | Most on Haiku | Error sent |")
    print("|---|---|---|---|---|---|")
    server.handler = lambda request: EXPLAINED | {"summary": "Fine."}
    tasks = {explain.ERRAND: explain.ExplainRequest, summarize.ERRAND: summarize.SummaryRequest}
    async with Engine(load_settings()) as engine:
        await engine.runner.warm_up()
        context = await engine.context(Caller(user_id="1", name="member"))
        context = replace(context, use_cache=False)
        await summarize.ERRAND.run(context, summarize.SummaryRequest("Open the database."))
        for label, size in SIZES.items():
            half = noise(int(size / 2 / 36))
            data = f"{half}{TRACEBACK}{half}".encode()
            for task, request in tasks.items():
                own, bare = [], []
                for _ in range(ROUNDS):
                    bare.append(timed(lambda data=data: data.decode().splitlines()))
                    server.requests.clear()
                    started = time.perf_counter()
                    await task.run(context, request(from_bytes("a.log", data).text))
                    own.append(time.perf_counter() - started)
                ratio = f"{median(own) / median(bare):.1f}×" if size > 1e6 else ""
                found = "yes" if TRACEBACK in server.requests[0].text else "no"
                print(
                    f"| {label} | {task.name} | {median(own) * 1000:.0f} ms | {ratio} "
                    f"| ${worst_dollars(server.requests):.4f} | {found} |"
                )


async def one_line(server):
    print("\n| Explain on 10 MB | In lines | As one line | Ratio | Error sent |")
    print("|---|---|---|---|---|")
    quiet = noise(140_000)
    # "default" holds "fault", so the text around it has to be searched for an error.
    halves = {
        "No word like an error": quiet,
        "One in 100 lines": quiet.replace("00\n", "00 by default\n"),
        "One in every line": quiet.replace("served", "default"),
    }
    async with Engine(load_settings()) as engine:
        await engine.runner.warm_up()
        context = await engine.context(Caller(user_id="1", name="member"))
        context = replace(context, use_cache=False)

        async def seconds_for(text):
            started = time.perf_counter()
            await explain.ERRAND.run(context, explain.ExplainRequest(text))
            return time.perf_counter() - started

        for label, half in halves.items():
            text = f"{half}{TRACEBACK}{half}"
            in_lines = []
            joined = []
            for _ in range(ROUNDS):
                in_lines.append(await seconds_for(text))
                joined.append(await seconds_for(text.replace("\n", " ")))
            found = "yes" if "KeyError: 'sum'" in server.requests[-1].text else "no"
            print(
                f"| {label} | {median(in_lines) * 1000:.0f} ms | {median(joined) * 1000:.0f} ms "
                f"| {median(joined) / median(in_lines):.1f}× | {found} |"
            )


def redaction():
    files = sorted(Path(asyncio.__file__).parent.glob("*.py"))
    code = "".join(file.read_text() for file in files) * 4
    texts = {"Python source": code} | {f"`{unit}` repeated": unit * 10**6 for unit in HOSTILE}
    print("\n| Redacting | 100 KB | 1 MB | Growth |\n|---|---|---|---|")
    for label, text in texts.items():
        small, large = (
            min(timed(lambda part=text[:size]: Redactor()(part)) for _ in range(ROUNDS))
            for size in (10**5, 10**6)
        )
        print(f"| {label} | {small * 1000:.1f} ms | {large * 1000:.0f} ms | {large / small:.0f}× |")


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        Repo.create(Path(folder, "workspace/api"), SHOP)
        places = {"GOFER_WORKSPACE": f"{folder}/workspace", "GOFER_HOME": f"{folder}/home"}
        os.environ.update(places | server.settings("anthropic"))
        asyncio.run(errands(server))
        asyncio.run(one_line(server))
    redaction()


if __name__ == "__main__":
    main()
