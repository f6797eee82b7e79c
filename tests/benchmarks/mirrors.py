"""`/gitstatus` on 50 mirrors of 200 branches, beside one bare `git for-each-ref` for each."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

from subagents.git import branches
from tests.benchmarks.gitstatus import ask, timed
from tests.support.mirrors import branch, fetched, mirror_of
from tests.support.repos import Repo
from tests.support.team import running_team, shown

MIRRORS, BRANCHES, MAINLINE, ROUNDS = 50, 200, 300, 9


def build(folder):
    """Branches of two commits, which fork all along a mainline. One in ten was squashed into it."""

    def commit(ref, mark, parent, path, text):
        start = f"from :{parent}\n" if parent else ""
        header = f"commit refs/heads/{ref}\nmark :{mark}\ncommitter Left <left@example.com> now\n"
        return f"{header}data 6\nChange\n{start}M 644 inline {path}\ndata {len(text)}\n{text}\n"

    stream = [commit("main", n, n - 1, f"src/f{n % 60}", f"{n}\n") for n in range(1, MAINLINE + 1)]
    for n in range(BRANCHES):
        stream.append(commit(f"topic/{n}", 1000 + n, n + 50, f"new/{n}", "draft\n"))
        stream.append(commit(f"topic/{n}", 2000 + n, 1000 + n, f"new/{n}", f"{n}\n"))
    stream += [commit("main", 3000 + n, 0, f"new/{n}", f"{n}\n") for n in range(0, BRANCHES, 10)]
    origin = Repo.create(folder, commit=False)
    origin.git("fast-import", "--date-format=now", stdin="".join(stream).encode())
    origin.git("reset", "-q", "--hard")
    origin.git("pack-refs", "--all")
    return origin


def floor(mirrors):
    for mirror in mirrors:
        subprocess.run(["git", "for-each-ref"], cwd=mirror.path, check=True, capture_output=True)


@asynccontextmanager
async def started_bot():
    async with running_team() as team:
        # Or the bot would have the answer ready before the clock starts.
        team.bot.engine.mirrors.fetcher.listeners.clear()
        yield team


async def row(team, mirrors, case, before=None, rounds=1):
    walked = []
    walk = branches.read_branch_history

    def counting(repository, head, tips):
        walked.extend(tips)
        return walk(repository, head, tips)

    samples = []
    with patch.object(branches, "read_branch_history", counting):
        for number in range(rounds):
            walked.clear()
            if before:
                await before(number)
            ours = await ask(team, expecting="active branches")
            samples.append((ours, timed(floor, mirrors), len(walked)))
    ours, bare, recomputed = map(median, zip(*samples, strict=True))
    times = f"{ours * 1000:,.0f} ms | {bare * 1000:,.0f} ms | {ours / bare:.2f}×"
    print(f"| {case} | {times} | {recomputed:,.0f} |", flush=True)


async def measure(root):
    first = build(root / "r0")
    copies = [shutil.copytree(first.path, root / f"r{n}") for n in range(1, MIRRORS)]
    print("| Case | `/gitstatus` | 50 × `for-each-ref` | Ratio | Branches recomputed |")
    print("|---|--:|--:|--:|--:|")
    async with started_bot() as team:
        mirrors = [await mirror_of(team.bot.engine, path) for path in (first.path, *copies)]
        await row(team, mirrors, "The very first call")

    async with started_bot() as team:
        mirrors = await team.bot.engine.mirrors.all()
        [pushed_to] = [mirror for mirror in mirrors if mirror.name == "r0"]

        async def push_to_a_branch(number):
            branch(first, "topic/1", {"pushed": f"{number}\n"}, start="topic/1")
            await fetched(pushed_to)

        async def push_to_main(number):
            first.commit("Land", {"landed": f"{number}\n"})
            await fetched(pushed_to)

        await row(team, mirrors, "The first call after a restart")
        await row(team, mirrors, "Nothing changed", rounds=ROUNDS)
        await row(team, mirrors, "After a push to one branch", push_to_a_branch, ROUNDS)
        await row(team, mirrors, "After a push to one default branch", push_to_main, ROUNDS)
        active = MIRRORS * (BRANCHES - BRANCHES // 10)
        assert f"{active:,} active branches" in shown(await team.slash("gitstatus"))


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "workspace").mkdir()
        os.chdir(root / "workspace")
        for name in [name for name in os.environ if name.startswith(("GOFER_", "GITHUB_"))]:
            del os.environ[name]
        os.environ.update(GOFER_HOME=str(root / "home"))
        asyncio.run(measure(root))


if __name__ == "__main__":
    main()
