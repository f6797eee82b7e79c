"""What agents send with a long `AGENTS.md`, and how much of it a provider can take from its cache.

Tokens are Gofer's own count of the request's JSON. The model is scripted, so nothing is timed.
"""

import asyncio
import json
import os
import tempfile
from itertools import takewhile
from pathlib import Path

from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.runner.sizing import count_tokens
from subagents.settings import load_settings
from tests.support.agents import call, script, take_turn
from tests.support.model_server import ModelServer
from tests.support.repos import Repo

GUIDE = (Path(__file__).parents[2] / "docs/architecture.md").read_text() * 2


def sent(request):
    """In the order in which Anthropic caches it."""
    parts = [request.body.get(part) for part in ("tools", "system", "messages")]
    return json.dumps(parts, ensure_ascii=False)


def explorer(request):
    return "Found." if request.tool_results[1:] else call("read_file", path="api/app.py")


async def main(server):
    async with Engine(load_settings()) as engine:
        people = [await engine.context(Caller(user_id=name, name=name)) for name in "ab"]

        async def turn(label, text, key, by=people[0]):
            server.requests.clear()
            assert (await take_turn(by, key, text)).status == "success"
            each = [count_tokens(sent(request)) for request in server.requests]
            print(f"| {label} | {len(each)} | {sum(each):,} |")
            return sent(server.requests[0])

        print("| Turn | Model calls | Tokens sent |\n|---|--:|--:|")
        server.handler = lambda request: "Hello."
        first = await turn("A question, answered at once", "hello", "one")
        second = await turn("Someone else's, in that conversation", "and now?", "one", people[1])
        for agent in ("explore", "build"):
            script(server, call("task", agent_type=agent, task="the refunds"), explorer)
            await turn(f"One that is handed to `{agent}`", "go", agent)
        same = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
        shared = count_tokens(first[: len(list(same))])
        print(f"\nThe second turn starts with {shared:,} of the first's {count_tokens(first):,}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        Repo.create(f"{folder}/code/api", {"AGENTS.md": GUIDE[:16_000], "app.py": "pass\n"})
        places = {"GOFER_WORKSPACE": f"{folder}/code", "GOFER_HOME": f"{folder}/home"}
        os.environ.update(places | server.settings("anthropic"))
        asyncio.run(main(server))
