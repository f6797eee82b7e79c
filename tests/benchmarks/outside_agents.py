"""What Gofer adds to an outside agent's start and to its model calls: `outside_agents REPOSITORY`.

It needs the agents from `.ci/install-tools agents`.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from subagents.agents.outside.adapters import Endpoint, adapter_for, models_for
from subagents.agents.subagent_run import load_outside_agents
from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.settings import load_settings
from tests.support.agents import take_turn
from tests.support.model_server import ModelServer, Say
from tests.support.outside import (
    REAL_AGENTS_PATH,
    REAL_COMMANDS,
    add_agent,
    is_for_a_title,
    robot_does,
)

ROUNDS = 9
CALLER = Caller(user_id="1", name="member", guild_id="1", channel_id="1")
# Each call repeats the history, and adds 4 KB of real source to it.
TIMES_CALLS = """
    import statistics, time
    source = "".join(open(path).read() for path in sorted(Path(os.__file__).parent.glob("*.py")))
    pieces = [{"type": "text", "text": source[at : at + 4000]} for at in range(0, 10**6, 4000)]
    firsts, wholes = [], []
    for count in range(SIZE // 4000, SIZE // 4000 + 31):
        started = time.perf_counter()
        response = open_model(pieces[:count])
        response.readline()
        firsts.append(time.perf_counter() - started)
        response.read()
        wholes.append(time.perf_counter() - started)
    say([statistics.median(firsts), statistics.median(wholes), wholes[0]])
"""


async def run_bare(command, variables, folder, home, session=None):
    """Give an agent one prompt with no sandbox and no relay. Gives its session and its answer."""
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(home), "npm_config_offline": "true"}
        | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        limit=2**24,
        start_new_session=True,
    )
    texts = []

    async def request(method, **params):
        message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        process.stdin.write(json.dumps(message).encode() + b"\n")
        while (message := json.loads(await process.stdout.readline())).get("id") != method:
            texts.append(message["params"].get("update", {}).get("content", {}))
        return message["result"]

    await request("initialize", protocolVersion=1, clientCapabilities={})
    place = {"cwd": str(folder), "mcpServers": []}
    if session:
        await request("session/resume", sessionId=session, **place)
    else:
        session = (await request("session/new", **place))["sessionId"]
    await request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Hello"}])
    process.stdin.close()
    await process.wait()
    return session, texts


def direct_variables(server, settings, command):
    """What an agent needs in order to call the model server itself."""
    adapter = adapter_for(command)
    model = models_for(settings, adapter, None)[0]
    variables = server.settings(model.provider) | {f"{model.provider.upper()}_MODEL": model.name}
    return variables | adapter.variables(Endpoint(server.url, "key", model, is_local=False))


async def starts(server, engine, name, folder):
    """Time from the message to the first request for the work, in a first turn and a later one."""
    arrivals = []

    def answer(request):
        if not is_for_a_title(request):
            arrivals.append(time.perf_counter())
        return "Hello."

    async def timed(work):
        arrivals.clear()
        started = time.perf_counter()
        result = await work
        return arrivals[0] - started, result

    async def turn(key):
        answer = await take_turn(await engine.context(CALLER), key, f"@{name} Hello")
        assert answer.text == "Hello.", answer

    server.handler = answer
    command = [REAL_COMMANDS[name], *adapter_for([REAL_COMMANDS[name]]).arguments]
    variables = direct_variables(server, engine.settings, command)
    rounds = []
    for number in range(ROUNDS):
        with tempfile.TemporaryDirectory() as home:
            bare_first, (session, _) = await timed(run_bare(command, variables, folder, home))
            bare_later, _ = await timed(run_bare(command, variables, folder, home, session))
        first, _ = await timed(turn(f"{name}-{number}"))
        later, _ = await timed(turn(f"{name}-{number}"))
        rounds.append((bare_first, first, bare_later, later))
    bare_first, first, bare_later, later = map(median, zip(*rounds, strict=True))
    print(
        f"| {name} | {bare_first:.2f} s | {first:.2f} s, {first / bare_first:.2f}× "
        f"| {bare_later:.2f} s | {later:.2f} s, {later / bare_later:.2f}× |"
    )


async def calls(server, engine, folder, size):
    server.handler = lambda request: Say("Here it is. " * 100, tokens=(100, 10))
    robot_does(TIMES_CALLS.replace("SIZE", str(size)))
    command = engine.settings.agents["robot"].command
    with tempfile.TemporaryDirectory() as home:
        variables = direct_variables(server, engine.settings, command)
        _, texts = await run_bare(command, variables, folder, home)
    answer = await take_turn(await engine.context(CALLER), f"calls-{size}", "@robot go")
    assert answer.status == "success", answer
    pairs = zip(json.loads(texts[-1]["text"]), json.loads(answer.text), strict=True)
    figures = (f"{1000 * bare:.1f} ms, +{1000 * (relayed - bare):.1f}" for bare, relayed in pairs)
    print(f"| {size // 1000} KB | {' | '.join(figures)} |")


async def main(source):
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        folder = Path(scratch, "workspace/project")
        subprocess.run(["git", "clone", "-q", source, folder], check=True)
        os.environ["PATH"] = os.pathsep.join([*map(str, REAL_AGENTS_PATH), os.environ["PATH"]])
        os.environ.update(server.settings("anthropic") | server.settings("openai"))
        os.environ.update(GOFER_HOME=f"{scratch}/home", GOFER_WORKSPACE=str(folder.parent))
        os.environ.update(GOFER_PROFILE="open", GOFER_RUNS_PER_MINUTE="1000")
        os.environ.update(GOFER_DAILY_BUDGET="1000", GOFER_USER_DAILY_BUDGET="1000")
        os.environ.update(GOFER_MONTHLY_BUDGET="1000", GOFER_USER_MONTHLY_BUDGET="1000")
        for name, program in REAL_COMMANDS.items():
            add_agent(name, [program])
        robot_does("")
        await load_outside_agents()
        async with Engine(load_settings()) as engine:
            await engine.runner.warm_up()
            print("| Request | To the first byte | To the end | The first call, to its end |")
            for size in (50_000, 800_000):
                await calls(server, engine, folder, size)
            print("| Agent | Alone | In Gofer | Alone, reloading | In Gofer, reloading |")
            for name in REAL_COMMANDS:
                await starts(server, engine, name, folder)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
