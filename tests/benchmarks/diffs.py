"""Commit messages around an instant model: beside bare git and a bare SDK call, and aicommits."""

import asyncio
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median

from anthropic import AsyncAnthropic

from subagents import Caller, Engine, load_settings
from subagents.errands.git_commit_msg import ERRAND, CommitRequest
from subagents.runner.sizing import count_tokens
from tests.support.model_server import ModelServer
from tests.support.repos import Repo
from tests.support.team import running_team

GOFER = Path(sys.executable).with_name("gofer")
SIZES = {"1 KB": 10**3, "10 KB": 10**4, "100 KB": 10**5, "1 MB": 10**6, "50 MB": 5 * 10**7}
WARM_UP, ROUNDS = 4, 51
DRAFT = {"type": "feat", "subject": "add the handlers"}
# Gofer's own peak memory, on Linux. `ru_maxrss` would include that of the process that started it.
MEASURED = """
import atexit, sys
from bot.terminal.app import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""


def staged(folder, size):
    """A repository with some history, and `size` bytes of the standard library's code staged."""
    repo = Repo.create(folder)
    for number in range(20):
        repo.commit(f"fix(api): mend case {number}")
    modules, files = cycle(sorted(Path(os.__file__).parent.glob("[a-z]*.py"))), {}
    while size > 0:
        module = next(modules)
        text = f"# {len(files)}\n{module.read_text('utf-8')}"[: min(size, 50_000)]
        files[f"src/{module.stem}_{len(files)}.py"] = text
        size -= len(text)
    return repo.stage(files)


def answer(request):
    return DRAFT if request.tools else "feat: add the handlers"


def run(server, command, repo, env):
    """Seconds, the requests that it made, and what it wrote to standard error."""
    server.requests.clear()
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=repo.path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert "add the handlers" in done.stdout or "Nothing to commit" in done.stderr, done.stderr
    return time.perf_counter() - started, list(server.requests), done.stderr


def sent(requests):
    texts = (request.text + json.dumps(request.body.get("tools", "")) for request in requests)
    return f"{len(requests)} | {sum(map(count_tokens, texts)):,}"


def install_aicommits(root, server):
    """Without a terminal it looks for no update, so it talks to the loopback server alone."""
    npm = ["npm", "install", "--silent", "--no-audit", "--prefix", root / "npm", "aicommits@3.4.0"]
    subprocess.run(npm, check=True)
    config = server.settings("openai") | {"OPENAI_MODEL": "gpt-4o-mini", "type": "conventional"}
    (root / ".aicommits").write_text("".join(f"{key}={value}\n" for key, value in config.items()))
    return [root / "npm/node_modules/.bin/aicommits"]


def by_size(server, repos, aicommits, env):
    print("| Diff | Gofer: calls | tokens | time | memory | aicommits: calls | tokens | time |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    ours = [sys.executable, "-c", MEASURED, "commit-msg", "--no-cache"]
    for name, repo in repos.items():
        seconds, requests, errors = run(server, ours, repo, env)
        megabytes = int(errors.partition("VmHWM:")[2].split()[0]) / 1000
        their_seconds, theirs, _ = run(server, aicommits, repo, env)
        print(
            f"| {name} | {sent(requests)} | {seconds:.1f} s | {megabytes:.0f} MB "
            f"| {sent(theirs)} | {their_seconds:.1f} s |"
        )


@contextmanager
def warm_process(folder, env):
    def gofer(*arguments):
        return subprocess.check_output([GOFER, *arguments], cwd=folder, env=env)

    gofer("gitstatus")
    try:
        while not json.loads(gofer("warm", "status", "--json"))["processes"][0]["ready"]:
            time.sleep(0.5)
        yield
    finally:
        gofer("warm", "stop")


def start_up(server, repo, clean, aicommits, env):
    claude = env | server.settings("anthropic")
    warm = {"GOFER_WARM": "true"}
    cases = {
        "aicommits": (aicommits, repo, env),
        "Gofer warm, OpenAI": ([GOFER, "commit-msg", "--no-cache"], repo, env | warm),
        "Gofer warm, Anthropic": ([GOFER, "commit-msg", "--no-cache"], repo, claude | warm),
        "Gofer, OpenAI": ([GOFER, "commit-msg", "--no-cache"], repo, env),
        "Gofer, Anthropic": ([GOFER, "commit-msg", "--no-cache"], repo, claude),
        "Gofer, cached answer": ([GOFER, "commit-msg"], repo, claude),
        "Gofer, nothing to commit": ([GOFER, "commit-msg"], clean, claude),
    }
    with warm_process(repo.path, env | warm):
        rounds = [[run(server, *case)[0] for case in cases.values()] for _ in range(9)]
    times = [median(column) for column in zip(*rounds, strict=True)]
    print("\n| Whole command, 1 KB | Time | Ratio |\n|---|--:|--:|")
    for name, seconds in zip(cases, times, strict=True):
        print(f"| {name} | {seconds:.2f} s | {seconds / times[0]:.2f}× |")


async def beside_bare(server, repo, ours):
    """Seconds for one `git diff` with one SDK call, and for `ours`."""

    async def bare(_):
        diff = subprocess.run(["git", "diff", "--cached"], cwd=repo.path, capture_output=True)
        message = {"role": "user", "content": diff.stdout[:12_000].decode()}
        await client.messages.create(model="claude-haiku-4-5", max_tokens=250, messages=[message])

    async def timed(side):
        started = time.perf_counter()
        await side(os.urandom(4).hex())  # A new hint each time keeps the cache out of it.
        return time.perf_counter() - started

    async with AsyncAnthropic(api_key="unused", base_url=server.url) as client:
        rounds = [(await timed(bare), await timed(ours)) for _ in range(WARM_UP + ROUNDS)]
    return [median(column) for column in zip(*rounds[WARM_UP:], strict=True)]


async def the_errand(server, repo):
    # A member, so that the server's settings, rate limit and budgets are all consulted.
    member = Caller(user_id="1", name="member", guild_id="2", channel_id="3")

    async def errand(hint):
        await ERRAND.run(await engine.context(member), CommitRequest(hint=hint))

    async with Engine(load_settings()) as engine:
        return await beside_bare(server, repo, errand)


async def the_command(server, repo):
    async def slash(hint):
        asked = await team.member.slash(team.channel, "commitmsg", hint=hint)
        while not (asked.response and asked.response.content):
            await asyncio.sleep(0.001)
        assert "add the handlers" in asked.response.content

    async with running_team() as team:
        with team.without_waiting():
            return await beside_bare(server, repo, slash)


def in_the_bot(server, repos):
    print("| Diff | Bare | The errand | Bare | `/commitmsg` |\n|---|--:|--:|--:|--:|")
    for name in list(SIZES)[:-1]:
        os.environ["GOFER_WORKSPACE"] = str(repos[name].path)
        pairs = [asyncio.run(side(server, repos[name])) for side in (the_errand, the_command)]
        cells = (f"{bare * 1e3:.1f} ms | {it * 1e3:.0f} ms, {it / bare:.2f}×" for bare, it in pairs)
        print(f"| {name} | {' | '.join(cells)} |")


def main(root, server):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.set_threshold(50_000)  # As the `gofer` command does.
    server.handler = answer
    repos = {name: staged(root / str(size), size) for name, size in SIZES.items()}
    env = {"PATH": os.environ["PATH"], "HOME": str(root), "GOFER_HOME": str(root / "home")}
    aicommits = install_aicommits(root, server)
    os.environ |= env | server.settings("anthropic") | {"GOFER_GUILD_IDS": "*"}
    os.environ |= {"GOFER_RUNS_PER_MINUTE": "1000", "GOFER_USER_DAILY_BUDGET": "100"}
    env |= server.settings("openai")

    in_the_bot(server, repos)
    start_up(server, repos["1 KB"], Repo.create(root / "clean"), aicommits, env)
    print()
    by_size(server, repos, aicommits, env)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as instant:
        main(Path(scratch).resolve(), instant)
