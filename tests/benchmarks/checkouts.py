"""A conversation's checkout against `git worktree add`, and ten threads on one repository."""

import asyncio
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.settings import load_settings
from tests.support.repos import Repo
from tests.support.tools import run_with, with_mirror

ROUNDS, THREADS = 5, 10


def repository(folder, files):
    repo = Repo.create(folder, commit=False)
    blobs = (
        f"M 644 inline src/{n % 500}/f{n}.py\ndata <<END\n{f'value = {n}{os.linesep}' * 20}END\n"
        for n in range(files)
    )
    header = "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\n"
    repo.git("fast-import", "--quiet", stdin=(header + "".join(blobs)).encode())
    return repo


async def timed(work):
    os.sync()
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def measure(folder, files):
    async with Engine(load_settings()) as engine:
        context = await engine.context(Caller(user_id="1", name="member"))
        context = await with_mirror(context, "api", repository(folder / "origin", files))
        bare = Repo(shutil.copytree(context.scope.repositories[0].path, folder / "copy.git"))

        def worktree(name):
            return asyncio.to_thread(bare.git, "worktree", "add", "--detach", str(folder / name))

        async def turn(name, line="first"):
            async with run_with(context, name) as agent:
                await agent.ok("write_file", path=f"api/{line}.py", content=f"{name}\n")
            assert [one.path for one in agent.cards[0].files][-1] == f"{line}.py"

        async def checkout(name):
            async with run_with(context, name) as agent:
                return await timed(agent.ok("work_on", ref="main"))

        rounds = [
            (
                await timed(worktree(f"w{n}")),
                await checkout(f"c{n}"),
                await timed(turn(f"t{n}")),
                await timed(turn(f"t{n}", "second")),
            )
            for n in range(ROUNDS)
        ]
        git, *ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"git worktree add: {git:.2f} s")
        for name, took in zip(("checkout", "first turn", "later turn"), ours, strict=True):
            print(f"{name}: {took:.2f} s, {took / git:.2f}×")

        git = await timed(asyncio.gather(*(worktree(f"x{n}") for n in range(THREADS))))
        took = await timed(asyncio.gather(*(turn(f"y{n}") for n in range(THREADS))))
        for n in range(THREADS):
            async with run_with(context, f"y{n}") as agent:
                assert await agent.ok("read_file", path="api/first.py") == f"1\ty{n}"
        print(f"{THREADS} at once: git {git:.1f} s, first turns {took:.1f} s, {took / git:.2f}×")


def main():
    with tempfile.TemporaryDirectory() as name:
        (workspace := Path(name, "workspace")).mkdir()
        os.environ.update(
            GOFER_HOME=f"{name}/home", GOFER_WORKSPACE=str(workspace), GOFER_PROFILE="open"
        )
        asyncio.run(measure(Path(name), int(sys.argv[1]) if sys.argv[1:] else 50_000))


if __name__ == "__main__":
    main()
