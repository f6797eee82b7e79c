"""Parallel subagents, many conversations at once, and memory over many runs."""

import asyncio
import gc
import os
import re
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from subagents.conversations.records import transcript
from subagents.core.caller import Caller
from subagents.core.events import ToolFinished
from subagents.engine import Engine
from subagents.settings import load_settings
from tests.support.agents import call, in_parallel, is_subagent, script, take_turn, task
from tests.support.model_server import ModelServer, Say
from tests.support.repos import Repo

# Seconds that the model takes for each of an explorer's two replies.
DELAY = 1.0
ROUNDS = 3
CONVERSATIONS, MESSAGES = 50, 3
RUNS, WARM_UP, AT_ONCE = 1000, 100, 10


async def parallel(server, context):
    def explorer(request):
        if request.tool_results:
            return Say("Found.", delay=DELAY)
        return Say(calls=[("read_file", {"path": "api/README.md"})], delay=DELAY)

    async def delegating(explorers):
        jobs = (task(f"read part {n}") for n in range(explorers))
        script(server, in_parallel(*jobs), explorer)
        events = []
        listening = replace(context, use_cache=False).listening(events.append)
        answer = await take_turn(listening, os.urandom(4).hex(), "go")
        assert answer.usage.model_calls == 2 + 2 * explorers, answer
        return next(e.seconds for e in events if isinstance(e, ToolFinished) and e.tool == "task")

    await delegating(1)
    rounds = [(await delegating(1), await delegating(5)) for _ in range(ROUNDS)]
    alone, five = map(median, zip(*rounds, strict=True))
    figures = f"{five:.2f} s against {alone:.2f} s: {five / alone:.2f}×"
    print(f"| Five subagents at once, against one alone | {figures} |")


def relay(request):
    """The chat agent passes the latest word to a subagent, and answers with what comes back."""
    words = re.findall(r"word-\d+-\d+", request.text)
    if is_subagent(request):
        return words[-1]
    if len(request.tool_results) == request.text.count("<message from="):
        return " ".join(dict.fromkeys(words))
    return call("subagent", prompt=words[-1])


async def crowd(server, context):
    server.handler = relay
    words = {n: [f"word-{n}-{m}" for m in range(MESSAGES)] for n in range(CONVERSATIONS)}
    said = [(n, m) for m in range(MESSAGES) for n in words]
    started = time.perf_counter()
    answers = await asyncio.gather(*(take_turn(context, f"c{n}", words[n][m]) for n, m in said))
    seconds = time.perf_counter() - started
    stored = {n: [turn.reply for turn in await transcript(context, f"c{n}")] for n in words}
    lost = crossed = 0
    for (n, m), answer in zip(said, answers, strict=True):
        heard = answer.text.split()
        lost += heard != words[n][: m + 1] or stored[n][m : m + 1] != [answer.text]
        crossed += any(word not in words[n] for word in heard)
    print(
        f"| {CONVERSATIONS} conversations at once, {MESSAGES} queued messages each "
        f"| {lost} lost, {crossed} crossed, {seconds:.1f} s |"
    )


async def memory(server, context):
    async def run(first, last):
        for start in range(first, last, AT_ONCE):
            numbers = range(start, start + AT_ONCE)
            turns = (take_turn(context, f"m{n}", f"word-{n}-0") for n in numbers)
            assert {answer.status for answer in await asyncio.gather(*turns)} == {"success"}
            server.requests.clear()
        gc.collect()
        resident = subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])
        return int(resident) / 1024, len(gc.get_objects())

    server.handler = relay
    before = await run(0, WARM_UP)
    started = time.process_time()
    after = await run(WARM_UP, RUNS)
    each = (time.process_time() - started) / (RUNS - WARM_UP)
    print(f"| Memory after {WARM_UP} and {RUNS:,} runs | {before[0]:.0f} MB, {after[0]:.0f} MB |")
    print(f"| Python objects then | {before[1]:,}, {after[1]:,} |")
    print(f"| Processor time of a run (three model calls) | {each * 1000:.0f} ms |")


async def measure(server):
    print("| Measure | Result |\n|---|---|")
    async with Engine(load_settings()) as engine:
        await engine.runner.warm_up()
        context = await engine.context(Caller(user_id="1", name="member"))
        for part in (parallel, crowd, memory):
            await part(server, context)


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        Repo.create(Path(folder, "workspace/api"))
        os.chdir(folder)
        for name in list(os.environ):
            if name.startswith(("GOFER_", "OPENAI_")):
                del os.environ[name]
        os.environ.update(
            server.settings("anthropic"),
            GOFER_WORKSPACE=f"{folder}/workspace",
            GOFER_HOME=f"{folder}/home",
        )
        asyncio.run(measure(server))


if __name__ == "__main__":
    main()
