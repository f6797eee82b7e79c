"""A search of 50,000 files against `git grep` for the same terms. Give another number to try it."""

import asyncio
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.errands.file_search import ERRAND, SearchRequest
from subagents.settings import load_settings
from tests.support.model_server import ModelServer
from tests.support.repos import Repo

QUESTIONS = {
    "where do we retry webhooks?": ["retry", "retries", "backoff", "webhook"],
    "how is a socket's timeout set?": ["settimeout", "timeout", "socket", "deadline"],
    "which function returns the name of a file?": ["file", "name", "path", "return"],
}
ROUNDS, LINES_A_FILE = 5, 120


def files(number):
    """Python's own library, cut into pieces, so that words are as common as in real code."""
    library = Path(sysconfig.get_path("stdlib"))
    pieces = []
    for file in sorted(set(library.rglob("*.py")) - set(library.glob("site-packages/**/*.py"))):
        lines = file.read_text(errors="replace").splitlines(keepends=True)
        starts = range(0, len(lines), LINES_A_FILE)
        pieces += [(file.stem, "".join(lines[at : at + LINES_A_FILE])) for at in starts]
    numbered = enumerate(islice(cycle(pieces), number))
    return {f"p{n // 100}/{name}_{n}.py": f"# {n}\n{text}" for n, (name, text) in numbered}


async def measure(repo, server):
    print("| Question | In | `git grep` | Gofer | Ratio |\n|---|---|--:|--:|--:|")
    async with Engine(load_settings()) as engine:
        await engine.runner.warm_up()
        context = replace(await engine.context(Caller(user_id="1", name="member")), use_cache=False)
        for question, terms in QUESTIONS.items():
            for revision in (None, "HEAD"):
                patterns = [part for term in terms for part in ("-e", term)]
                grep = ["git", "grep", "-nIiF", *patterns, revision or "--untracked"]
                bare, own = [], []
                for _ in range(ROUNDS):
                    server.will({"terms": terms}, {"best": [1]})
                    started = time.perf_counter()
                    subprocess.run(grep, cwd=repo.path, capture_output=True, check=True)
                    bare.append((between := time.perf_counter()) - started)
                    await ERRAND.run(context, SearchRequest(question, revision=revision))
                    own.append(time.perf_counter() - between)
                ours, theirs = median(own), median(bare)
                print(
                    f"| {question} | {'a commit' if revision else 'the working tree'} "
                    f"| {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.1f}× |",
                    flush=True,
                )


def main(number="50000"):
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        repo = Repo.create(Path(folder, "workspace/api"), files(int(number)))
        repo.git("repack", "-adq", "--window=0")
        places = {"GOFER_WORKSPACE": f"{folder}/workspace", "GOFER_HOME": f"{folder}/home"}
        os.environ.update(places | server.settings("anthropic") | {"GOFER_RUNS_PER_MINUTE": "1000"})
        asyncio.run(measure(repo, server))


if __name__ == "__main__":
    main(*sys.argv[1:])
