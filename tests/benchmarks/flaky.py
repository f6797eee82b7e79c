"""`gofer flaky` against detect-test-pollution, on the order-dependent tests of the IDoFT set.

    python -m tests.benchmarks.flaky py-data.csv REPOSITORY...

Each repository is a clone whose folder has the project's name. The Python on the PATH needs pytest,
detect-test-pollution and what the projects import. The set's first victims of each are examined.
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.searches import clone, gofer

VICTIMS_OF_A_PROJECT = 4


def victims_in(data, project):
    """Gives the commit that the set names for a project, and its first victims."""
    with open(data, newline="") as file:
        rows = [row for row in csv.reader(file) if row[0].endswith(f"/{project}")]
    rows = [row for row in rows if row[3] == "OD-Vic"][:VICTIMS_OF_A_PROJECT]
    return rows[0][1], [row[2] for row in rows]


def peer(repo, test):
    """Gives the polluter that detect-test-pollution names, or None, and its seconds."""
    command = ["detect-test-pollution", "--failing-test", test, "--tests", "."]
    started = time.perf_counter()
    ran = subprocess.run(command, cwd=repo.path, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    repo.git("reset", "-q", "--hard")
    repo.git("clean", "-qfdx", "--exclude=__pycache__")
    found = re.search(r"the polluting test is: (.*)", ran.stdout)
    return found and found[1], seconds


def compare(data, source):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GOFER_HOME=f"{folder}/home", GOFER_WORKSPACE=f"{folder}/project")
        commit, victims = victims_in(data, Path(source).name)
        repo = clone(source, folder)
        repo.git("reset", "-q", "--hard", commit)
        gofer(repo, "test", "--run", "true")  # Gofer makes its database once.
        for test in victims:
            report, seconds = gofer(repo, "flaky", "project", test, "--run", "python -m pytest")
            [ours] = report.get("tests") or [{"verdict": report["error"], "polluter": None}]
            theirs, peer_seconds = peer(repo, test)
            print(
                f"{Path(source).name} {test}\n  Gofer {seconds:.1f} s, {ours['verdict']}:",
                f"{ours['polluter']}\n  peer {peer_seconds:.1f} s: {theirs}",
                f"\n  {seconds / peer_seconds:.2f}×",
                flush=True,
            )


def main():
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for source in sys.argv[2:]:
        compare(sys.argv[1], source)


if __name__ == "__main__":
    main()
