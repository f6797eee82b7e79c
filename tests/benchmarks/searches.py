"""`gofer bisect` against `git bisect run`, and the radar's test runs, on faults in a real history.

    python -m tests.benchmarks.searches REPOSITORY COMMAND FILE LINE

COMMAND must pass on the last 200 commits, and fail once LINE is added to the end of FILE.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.repos import Repo
from tests.support.terminal import GOFER

COMMITS, BRANCHES, FLAKY_SEARCHES = 200, 20, 100
PLACES = (1, 34, 67, 100, 133, 166, 200)
PAIRS = ((0, 1), (3, 11), (9, 10), (18, 19))


def planted(repo, history, place, file, line):
    """The same commits, with the fault from `place` on. Gives the culprit and the head."""
    made = history[:place]
    for sha in history[place:]:
        faulty = f"{repo.git('show', f'{sha}:{file}')}\n{line}\n".encode()
        blob = repo.git("hash-object", "-w", "--stdin", stdin=faulty)
        repo.git("read-tree", sha), repo.git("update-index", "--cacheinfo", f"100644,{blob},{file}")
        made.append(repo.git("commit-tree", repo.git("write-tree"), "-p", made[-1], "-m", sha))
    repo.git("reset", "-q", "--hard", made[-1])
    return made[place], made[-1]


def gofer(repo, *arguments):
    ran = subprocess.run(
        [*GOFER, *arguments, "--json", "--no-cache"], cwd=repo.path, capture_output=True
    )
    return json.loads(ran.stdout)


def bisects(repo, history, command, file, line):
    totals = [0, 0]
    for place in PLACES:
        culprit, head = planted(repo, history, place, file, line)
        started = time.perf_counter()
        repo.git("bisect", "start", head, history[0])
        runs = repo.git("bisect", "run", "sh", "-c", command).count("running ")
        theirs = repo.git("rev-parse", "refs/bisect/bad")
        repo.git("bisect", "reset")
        between = time.perf_counter()
        ours = gofer(repo, "bisect", "--good", history[0], "--run", command)
        times = between - started, time.perf_counter() - between
        totals = [total + one for total, one in zip(totals, times, strict=True)]
        print(
            f"commit {place}: same culprit: {ours['commit'] == theirs == culprit};",
            f"git {runs} runs, {times[0]:.1f} s;",
            f"Gofer {ours['runs']} runs, {times[1]:.1f} s, {times[1] / times[0]:.2f}×",
        )
    print(f"in all: {totals[1] / totals[0]:.2f}×")


def flaky(repo, history):
    options = ("--good", history[0], "--bad", history[-1], "--run", "((RANDOM % 5))")
    verdicts = [gofer(repo, "bisect", *options)["verdict"] for _ in range(FLAKY_SEARCHES)]
    print("one time in five:", {it: verdicts.count(it) for it in {*verdicts, "culprit"}})


def radar(repo, history, command):
    for pair in (None, *PAIRS):
        for number in range(BRANCHES):
            repo.git("checkout", "-q", "-B", f"work-{number:02}", history[-1])
            files = {f"work-{number}": ""}
            if pair and number == pair[0]:
                repo.git("mv", "called.sh", "renamed.sh")
            elif pair and number == pair[1]:
                files["caller.sh"] = ". ./called.sh\n"
            repo.commit("Work", files)
        repo.git("checkout", "-q", "-B", "main", history[-1])
        both = f"{{ [ ! -e caller.sh ] || sh caller.sh; }} && {command}"
        found = gofer(repo, "radar", "--test", "--run", both)
        print(f"pair {pair}: {[one['branches'] for one in found['breaks']]}, {found['runs']} runs")


def main():
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    source, command, file, line = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GOFER_HOME=f"{folder}/home", GOFER_WORKSPACE=f"{folder}/project")
        Repo(source).git("clone", "-q", "--single-branch", ".", f"{folder}/project")
        repo = Repo(Path(folder, "project"))
        repo.git("checkout", "-q", "-B", "main"), repo.git("remote", "remove", "origin")
        history = repo.git("rev-list", "--first-parent", f"-{COMMITS + 1}", "HEAD").split()[::-1]
        bisects(repo, history, command, file, line)
        repo.git("reset", "-q", "--hard", history[-1])
        flaky(repo, history)
        radar(repo, [repo.commit("A script to call", {"called.sh": ":\n"})], command)


if __name__ == "__main__":
    main()
