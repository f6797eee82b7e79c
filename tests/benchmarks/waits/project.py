"""A real repository as a team has it: on a forge, with branches, pull requests and a checkout."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tests.support.github_api import Hosted
from tests.support.mirrors import branch
from tests.support.reading import noise
from tests.support.refunds import APP, FIXED, OLD, ROUNDS
from tests.support.repos import Repo
from tests.support.runners import suite

BRANCHES = 20
FILES_PER_BRANCH = 3
BISECTED_COMMITS = 16
LOG_LINES = 20_000
# The second test breaks the first if it runs before it.
TESTS = OLD | {"victim": "assert 'DIRTY' not in os.environ", "wrecker": "os.environ['DIRTY'] = ''"}
FAULTY = APP.replace("//", "%")


@dataclass
class Project:
    folder: Path
    url: str
    # The team's checkout, which the terminal uses, and a second one for the work by hand.
    checkout: Repo
    by_hand: Repo
    setup: str
    pytest: str
    tests: str
    # Real commits, and the real file that has been changed most often.
    recent_range: str
    busiest_file: str

    @property
    def test_command(self):
        return f"{self.pytest} {self.tests} test_app.py"

    @property
    def log(self):
        """A long log with a traceback through the project's own code."""
        frame = f'  File "/srv/{self.busiest_file}", line 40, in run\n'
        traceback = f"Traceback (most recent call last):\n{frame}KeyError: 'sum'\n"
        return noise(LOG_LINES // 2) + traceback + noise(LOG_LINES // 2)

    def configure(self, home):
        home.mkdir()
        table = {"write": True, "setup": self.setup, "test": self.test_command}
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        (home / "gofer.toml").write_text(f"[repos.api]\n{lines}")


def build(source, folder, forge, setup, pytest, tests):
    """Host a copy of `source` as acme/api, and return the project."""
    path = forge.folder / "acme/api"
    Repo(source).git("clone", "-q", "--single-branch", ".", str(path))
    repo = Repo(path)
    repo.git("checkout", "-q", "-B", "main")
    repo.git("remote", "remove", "origin")
    for other in set(repo.git("branch", "--format=%(refname:short)").split()) - {"main"}:
        repo.git("branch", "-D", other)
    recent_range = "..".join(repo.git("rev-parse", "main~3", "main").split())
    changed = repo.git("log", "-500", "--format=", "--name-only", "--", "*.py").split()
    existing = [file for file in changed if (path / file).exists()]
    hosted = Hosted("acme/api", repo, True, f"{forge.url}/acme/api")
    forge.api.repositories[hosted.name] = hosted
    _add_work(hosted, existing)

    clones = [Repo(folder / "work/api"), Repo(folder / "by-hand")]
    for clone in clones:
        repo.git("clone", "-q", ".", str(clone.path))
        clone.git("remote", "set-url", "origin", hosted.url)
        clone.git("config", "user.name", "Test Author")
        clone.git("config", "user.email", "author@example.com")
    subprocess.run(setup, shell=True, cwd=clones[1].path, check=True, capture_output=True)
    os.sync()
    busiest_file = max(set(existing), key=existing.count)
    return Project(folder, hosted.url, *clones, setup, pytest, tests, recent_range, busiest_file)


def _add_work(hosted, changed_files):
    """Add a module with known faults, and branches that edit the files that people last edited."""
    repo = hosted.repo
    repo.commit("Add refunds", {"app.py": APP, "test_app.py": suite(**TESTS)})
    branch(repo, "fix", FIXED | {"test_app.py": suite(**TESTS, rounds=ROUNDS)})
    hosted.open_pull("fix")
    places = _function_starts(repo, changed_files)
    for number in range(BRANCHES):
        edits = {}
        for file, start in islice(places, FILES_PER_BRANCH):
            source = (repo.path / file).read_text()
            edits[file] = f"{source[:start]}# Note {number}\n{source[start:]}"
        if number < 2:  # These two conflict.
            edits["notes.txt"] = f"{number}\n"
        branch(repo, f"work-{number}", edits)
        hosted.open_pull(f"work-{number}")
        hosted.run(f"work-{number}", {"unit": "success"})
    steps = [{"step.txt": f"{number}\n"} for number in range(BISECTED_COMMITS)]
    steps[5]["app.py"] = FAULTY
    # Tags are no branches, so the radar does not merge these.
    for name, changes in {"broken": steps, "faulty": [{"app.py": FAULTY}]}.items():
        repo.git("tag", name, branch(repo, "draft", *changes))
    repo.git("branch", "-D", "draft")


def _function_starts(repo, files):
    """Yield each file with where one of its functions starts, a different one each time."""
    starts = {}
    for file in files:
        if file not in starts:
            starts[file] = re.finditer(r"(?m)^ *def ", (repo.path / file).read_text())
        match = next(starts[file], None)
        if match:
            yield file, match.start()
