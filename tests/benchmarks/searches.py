"""`gofer bisect` against `git bisect run`, and the radar's search, on faults in a real history.

    python -m tests.benchmarks.searches bisect REPOSITORY COMMAND NARROWED FILE LINE
    python -m tests.benchmarks.searches radar REPOSITORY COMMAND TEST_FOLDER
    python -m tests.benchmarks.searches random

COMMAND must pass on the last 200 commits, and fail once LINE is added to the end of FILE. NARROWED
runs only a test that then fails. `radar` needs pytest, and `random` makes its own history.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.repos import Repo
from tests.support.terminal import GOFER

COMMITS = 200
PLACES = (1, 100, 200)
BRANCHES = 20
PAIR = (3, 11)
RANDOM_SEARCHES = 100
RANDOM_TEST = """import random, unittest
class Chance(unittest.TestCase):
    def test_one_in_five(self): assert random.randrange(5)
"""


def clone(source, folder):
    """A copy of a repository with one branch, which is the only one in Gofer's workspace."""
    Repo(source).git("clone", "-q", "--single-branch", ".", f"{folder}/project")
    repo = Repo(Path(folder, "project"))
    repo.git("checkout", "-q", "-B", "main")
    repo.git("remote", "remove", "origin")
    return repo


def planted(repo, history, place, file, line):
    """The same commits, with the fault from `place` on. Gives the culprit and the head."""
    made = history[:place]
    for sha in history[place:]:
        faulty = f"{repo.git('show', f'{sha}:{file}')}\n{line}\n".encode()
        blob = repo.git("hash-object", "-w", "--stdin", stdin=faulty)
        repo.git("read-tree", sha)
        repo.git("update-index", "--cacheinfo", f"100644,{blob},{file}")
        made.append(repo.git("commit-tree", repo.git("write-tree"), "-p", made[-1], "-m", sha))
    repo.git("reset", "-q", "--hard", made[-1])
    return made[place], made[-1]


def gofer(repo, *arguments):
    """Gives a command's JSON and its seconds."""
    started = time.perf_counter()
    ran = subprocess.run([*GOFER, *arguments, "--json"], cwd=repo.path, capture_output=True)
    return json.loads(ran.stdout), time.perf_counter() - started


def git_bisect(repo, bad, good, command):
    """Gives the commit that `git bisect run` names, and its seconds."""
    started = time.perf_counter()
    repo.git("bisect", "start", bad, good)
    repo.git("bisect", "run", "sh", "-c", command)
    culprit = repo.git("rev-parse", "refs/bisect/bad")
    repo.git("bisect", "reset")
    return culprit, time.perf_counter() - started


def bisects(folder, source, command, narrowed, file, line):
    repo = clone(source, folder)
    history = repo.git("rev-list", "--first-parent", f"-{COMMITS + 1}", "HEAD").split()[::-1]
    for place in PLACES:
        culprit, head = planted(repo, history, place, file, line)
        options = ("--good", history[0], "--run", command, "--no-cache")
        ours, seconds = gofer(repo, "bisect", *options)
        theirs, git_seconds = git_bisect(repo, head, history[0], command)
        by_hand, narrowed_seconds = git_bisect(repo, head, history[0], narrowed)
        print(
            f"commit {place}: same culprit: {ours['commit'] == theirs == by_hand == culprit};",
            f"Gofer {seconds:.0f} s, {ours['runs']} runs, {len(ours['tests'])} tests;",
            f"git {git_seconds:.0f} s, {seconds / git_seconds:.2f}×;",
            f"narrowed {narrowed_seconds:.1f} s, {seconds / narrowed_seconds:.1f}×",
            flush=True,
        )


def radar(folder, source, command, tests):
    """One of twenty branches renames a file that another's new test reads."""
    repo = clone(source, folder)
    trunk = repo.commit("A file to read", {"read.txt": "text\n"})
    for number in range(BRANCHES):
        repo.git("checkout", "-q", "-B", f"work-{number:02}", trunk)
        files = {f"work-{number}": ""}
        if number == PAIR[0]:
            repo.git("mv", "read.txt", "renamed.txt")
        elif number == PAIR[1]:
            files[f"{tests}/test_reader.py"] = "def test_reads():\n    open('read.txt').close()\n"
        repo.commit("Work", files)
    repo.git("checkout", "-q", "main")
    # With this variable, the runner reports no names, so that every run is the whole command.
    without_names = f"export GOFER_HARNESS_TAKEN=1; {{ {command}; }} >/dev/null"
    seconds = []
    for run in (command, without_names):
        found, elapsed = gofer(repo, "radar", "--test", "--run", run, "--no-cache")
        seconds.append(elapsed)
        print([one["branches"] for one in found["breaks"]], found["runs"], f"runs, {elapsed:.0f} s")
    print(f"by name against whole: {seconds[0] / seconds[1]:.2f}×")


def random_failures(folder):
    repo = Repo.create(Path(folder, "project"), {"test_chance.py": RANDOM_TEST})
    good = repo.git("rev-parse", "HEAD")
    for number in range(COMMITS):
        repo.commit("Step", {"step": str(number)})
    options = ("--good", good, "--run", "python3 -m unittest", "--no-cache")
    verdicts = (gofer(repo, "bisect", *options)[0]["verdict"] for _ in range(RANDOM_SEARCHES))
    print("one time in five:", dict(Counter(verdicts)))


def main():
    benchmarks = {("bisect", 5): bisects, ("radar", 3): radar, ("random", 0): random_failures}
    name, *arguments = sys.argv[1:] or [""]
    if (name, len(arguments)) not in benchmarks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GOFER_HOME=f"{folder}/home", GOFER_WORKSPACE=f"{folder}/project")
        benchmarks[name, len(arguments)](folder, *arguments)


if __name__ == "__main__":
    main()
