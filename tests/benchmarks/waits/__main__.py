"""Sets up the project and the interfaces, takes the times, and prints the longest waits first."""

import asyncio
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from anthropic import AsyncAnthropic
from mcp import Client, StdioServerParameters

from bot.discord.serving import keep_loop_responsive
from tests.benchmarks import waits
from tests.benchmarks.diffs import GOFER, warm_process
from tests.benchmarks.waits.features import features, model
from tests.benchmarks.waits.interfaces import Interfaces, Wait
from tests.benchmarks.waits.project import build
from tests.support.forge import Forge
from tests.support.mirrors import mirror_of
from tests.support.model_server import ModelServer
from tests.support.outside import robot_does
from tests.support.repos import IDENTITY
from tests.support.team import running_team

# A job is timed this often after its first time, or just once if it takes long.
ROUNDS = 3
LONG_SECONDS = 4
SETTINGS = {
    "GOFER_GUILD_IDS": "*",
    "GOFER_PROFILE": "open",
    "GOFER_LOG_LEVEL": "warning",
    "GOFER_ALLOW": "open_pull_request",
    # No answer and no test result comes from a cache.
    "GOFER_CACHE_HOURS": "0",
    "GOFER_RUNS_PER_MINUTE": "1000",
    "GOFER_USER_DAILY_BUDGET": "1000",
    "GOFER_DAILY_BUDGET": "1000",
}


@dataclass
class Row:
    feature: str
    interface: str
    bare: float
    first: Wait
    later: list[Wait]

    @property
    def beyond(self):
        return median(wait.seconds for wait in self.later) - self.bare

    def worst(self, field, form):
        values = [getattr(wait, field) for wait in (self.first, *self.later)]
        return "" if None in values else form.format(max(values))

    def __str__(self):
        cells = [
            self.feature,
            self.interface,
            f"{self.bare:.2f} s",
            f"{self.beyond:.2f} s",
            f"{self.first.seconds - self.bare:.2f} s",
            self.worst("first_sign", "{:.1f} s"),
            self.worst("stall", "{:.3f} s"),
            self.worst("megabytes", "{:.0f} MB"),
        ]
        return f"| {' | '.join(cells)} |"


@asynccontextmanager
async def deployed(folder, source, *commands):
    """Start a bot that has a mirror of the project, and a terminal's processes in its checkout."""
    async with AsyncExitStack() as stack:
        server = stack.enter_context(ModelServer())
        server.handler = model
        forge = stack.enter_context(Forge(folder / "forge"))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        settings = SETTINGS | server.settings("anthropic") | forge.settings()
        os.environ.update({name: str(value) for name, value in settings.items()})
        project = build(source, folder, forge, *commands)
        for clone in (project.checkout, project.by_hand):
            clone.git("config", "http.extraHeader", f"Authorization: Bearer {forge.token}")

        terminal_env = _new_home(project, "terminal", project.checkout.path.parent)
        checkout = project.checkout.path
        stack.enter_context(warm_process(checkout, terminal_env | {"GOFER_WARM": "true"}))
        mcp_server = StdioServerParameters(command=str(GOFER), args=["mcp"], env=terminal_env)
        client = await stack.enter_async_context(Client(mcp_server))
        served = {tool.name for tool in (await client.list_tools()).tools}

        (folder / "empty").mkdir()
        _new_home(project, "bot", folder / "empty")
        team = await stack.enter_async_context(running_team())
        await keep_loop_responsive()
        await mirror_of(team.bot.engine, project.url)
        yield Interfaces(project, team, client, served, terminal_env), server


def _new_home(project, name, workspace):
    """Point this process at a new home, and return its environment."""
    home = project.folder / name
    project.configure(home)
    os.environ.update(GOFER_HOME=str(home), GOFER_WORKSPACE=str(workspace))
    robot_does('say("Done.")')
    return dict(os.environ)


async def bare_seconds(feature, project, client):
    started = time.perf_counter()
    if feature.bare:
        options = {"cwd": project.by_hand.path, "env": os.environ | IDENTITY}
        ran = await asyncio.to_thread(
            subprocess.run, feature.bare, shell=True, capture_output=True, text=True, **options
        )
        assert ran.returncode == 0, (feature.name, ran.stdout, ran.stderr)
    for _ in range(feature.model_calls):
        message = {"role": "user", "content": "Hello."}
        await client.messages.create(model="claude-haiku-4-5", max_tokens=250, messages=[message])
    return time.perf_counter() - started


async def answered(feature, ask):
    wait = await ask(feature)
    if wait:
        assert re.search(feature.expected, wait.text), (feature.name, ask.__name__, wait.text)
    return wait


async def rows_of(feature, interfaces, chosen, client):
    """Yield a row for each interface that has the feature. Its rounds take turns with bare ones."""
    await bare_seconds(feature, interfaces.project, client)
    for name, ask in chosen.items():
        first = await answered(feature, ask)
        if not first:
            continue
        bare = []
        later = []
        while len(later) < ROUNDS and not any(wait.seconds > LONG_SECONDS for wait in later):
            bare.append(await bare_seconds(feature, interfaces.project, client))
            later.append(await answered(feature, ask))
        yield Row(feature.name, name, median(bare), first, later)


async def measure(folder, source, setup, pytest, tests, feature_pattern="", interface_pattern=""):
    rows = []
    async with (
        deployed(folder, source, setup, pytest, tests) as (interfaces, server),
        AsyncAnthropic() as client,
    ):
        every = interfaces.all()
        chosen = {name: every[name] for name in every if re.search(interface_pattern, name)}
        for feature in features(interfaces.project):
            if re.search(feature_pattern, feature.name):
                async for row in rows_of(feature, interfaces, chosen, client):
                    print(row, file=sys.stderr, flush=True)
                    rows.append(row)
                server.requests.clear()
    print(
        "| Feature | Interface | Bare | Beyond it | The first time | First sign | Stall | Memory |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    print(*sorted(rows, key=lambda row: -row.beyond), sep="\n")


if __name__ == "__main__":
    if not 5 <= len(sys.argv) <= 7:
        sys.exit(waits.__doc__)
    gc.set_threshold(50_000)  # As the `gofer` command does.
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch).resolve(), *sys.argv[1:]))
