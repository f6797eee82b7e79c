"""`/gitstatus` beside bare git and beside `gita ll`."""

import asyncio
import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from bot.discord.serving import keep_loop_responsive
from subagents.core.caller import Caller
from subagents.errands.git_status import ERRAND, StatusRequest
from tests.benchmarks.diffs import GOFER, warm_process
from tests.support.repos import Repo
from tests.support.team import running_team, shown

PROJECT = Path(__file__).parents[2]
ROUNDS = 9
IDLE_BOT = """
import asyncio, os, subprocess
from tests.support.team import running_team
async def main():
    async with running_team() as team:
        await team.slash("gitstatus")
        subprocess.run(["ps", "-o", "rss=", "-p", str(os.getpid())])
asyncio.run(main())
"""


def build(root):
    """Workspaces of clones with 60 files in 12 folders and 20 commits. One in four is dirty."""
    files = {f"src/part{n % 10}/file{n}.py": f"value = {n}\n" * 40 for n in range(60)}
    origin = Repo.create(root / "origin", files | {"docs/index.md": "Docs\n"})
    for number in range(19):
        origin.commit(f"Change {number}", {f"src/part0/file{number % 6}0.py": f"{number}\n"})
    origin.git("gc", "-q")
    workspaces = {}
    for total in (1, 20, 200):
        workspaces[f"{total}"] = folder = root / f"of{total}"
        for number in range(total):
            clone = origin.clone(folder / f"repo{number}", "--template=")
            if number % 4 == 0:
                clone.write({"src/part1/file1.py": "changed\n", "notes.txt": "new\n"})
    workspaces["1 of 50,000 files"] = root / "large"
    many = {f"pack{n % 50}/mod{n % 500}/file{n}.py": f"{n}\n" for n in range(50_000)}
    Repo.create(root / "large/repo", many).write({"pack1/mod1/file1.py": "changed\n"})
    time.sleep(2)  # So that no side has to hash files that are as new as the index.
    for folder in workspaces.values():
        floor(folder)
    return workspaces


def floor(workspace):
    def read(folder):
        def git(*arguments):
            return subprocess.run(["git", *arguments], cwd=folder, capture_output=True).stdout

        is_dirty = git("status", "--porcelain=v2")
        git("log", "-3")
        if is_dirty:
            git("diff-index", "--numstat", "HEAD")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, workspace.iterdir()))


def timed(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


async def ask(team, times=1, expecting="attention|uncommitted"):
    """Seconds from the first command to the last filled-in reply."""
    finished = asyncio.Queue()

    async def report(*_):
        finished.put_nowait(None)

    team.bot.add_listener(report, "on_app_command_completion")
    started = time.perf_counter()
    with team.without_waiting():
        asked = [await team.member.slash(team.channel, "gitstatus") for _ in range(times)]
    for _ in asked:
        await finished.get()
    seconds = time.perf_counter() - started
    team.bot.remove_listener(report, "on_app_command_completion")
    await team.env.settle()
    assert all(re.search(expecting, shown(one.response)) for one in asked)
    return seconds


async def crowd(team):
    """Seconds for 100 commands at once, and the event loop's longest stall meanwhile."""
    asking, stall = asyncio.create_task(ask(team, times=100)), 0
    while not asking.done():
        before = time.perf_counter()
        await asyncio.sleep(0.002)
        stall = max(stall, time.perf_counter() - before - 0.002)
    return asking.result(), stall


async def errand(team):
    """Seconds for all that the bot does between Discord's two requests, short of rendering."""
    caller = Caller(user_id="1", name="member", guild_id=str(team.guild.id), channel_id="2")
    started = time.perf_counter()
    await ERRAND.run(await team.bot.engine.context(caller), StatusRequest())
    return time.perf_counter() - started


async def in_the_bot(workspace):
    async with running_team() as team:
        await keep_loop_responsive()
        await ask(team)
        rounds = [
            (timed(floor, workspace), await errand(team), await ask(team)) for _ in range(ROUNDS)
        ]
        return [median(side) for side in zip(*rounds, strict=True)], await crowd(team)


def cells(base, *others):
    ratios = (f"{seconds * 1000:.0f} ms, {seconds / base:.2f}×" for seconds in others)
    return " | ".join([f"{base * 1000:.0f} ms", *ratios])


def whole_commands(workspace, gita):
    env = os.environ | {"GITA_PROJECT_HOME": f"{workspace}-gita"}
    options = {"env": env, "check": True, "capture_output": True, "cwd": workspace}
    subprocess.run([gita, "add", *workspace.iterdir()], **options)
    warm = options | {"env": env | {"GOFER_WARM": "true"}}
    cases = [([gita, "ll"], options), ([GOFER, "gitstatus"], options), ([GOFER, "gitstatus"], warm)]
    with warm_process(workspace, warm["env"]):
        rounds = [
            [timed(subprocess.run, command, **how) for command, how in cases]
            for _ in range(ROUNDS + 1)
        ]
    return map(median, zip(*rounds[1:], strict=True))


def install_gita(folder):
    uv = PROJECT / ".ci/with-uv"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--compile", "-p", folder, "gita"], check=True)
    return folder / "bin/gita"


def main(root):
    gc.set_threshold(50_000)  # As the `gofer` command does.
    gita = install_gita(root / "gita")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ |= {"GOFER_HOME": str(root / "home"), "GOFER_GUILD_IDS": "*"}
    print("| Repositories | Floor | The errand | `/gitstatus` | `gita ll` | Cold | Warm |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    crowds = {}
    for name, workspace in build(root).items():
        os.environ["GOFER_WORKSPACE"] = str(workspace)
        times, crowds[name] = asyncio.run(in_the_bot(workspace))
        print(f"| {name} | {cells(*times)} | {cells(*whole_commands(workspace, gita))} |")
    seconds, stall = crowds["200"]
    print(
        f"\n100 at once on 200: answered in {seconds:.2f} s; longest stall {stall * 1000:.0f} ms."
    )
    keys = {"ANTHROPIC_API_KEY": "unused-key", "OPENAI_API_KEY": "unused-key"}
    env = os.environ | keys | {"GOFER_WORKSPACE": str(root / "of200")}
    kilobytes = subprocess.check_output([sys.executable, "-c", IDLE_BOT], env=env, cwd=PROJECT)
    print(f"Idle bot, with both SDKs and the simulator loaded: {int(kilobytes) / 1000:.0f} MB.")


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp()).resolve()
    try:
        main(scratch)
    finally:
        shutil.rmtree(scratch)
