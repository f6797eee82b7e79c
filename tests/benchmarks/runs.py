"""A second `gofer test` against the same command by hand, under each kind of sandbox.

    python -m tests.benchmarks.runs REPOSITORY SETUP TEST [FILES]

With FILES, `setup` also puts that many small files into `node_modules`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.terminal import GOFER

ROUNDS = 5
FILES_PER_PACKAGE = 100


def seconds(command, folder, env):
    started = time.perf_counter()
    ran = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return time.perf_counter() - started


def with_many_files(setup, files):
    package = "node_modules/filler-$package"
    fill = (
        f"mkdir -p {package}; for i in $(seq {FILES_PER_PACKAGE}); do echo $i >{package}/$i; done"
    )
    return f"{setup} && for package in $(seq {files // FILES_PER_PACKAGE}); do {fill}; done"


def main(repository, setup, test, files=0):
    if files:
        setup = with_many_files(setup, int(files))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in ("by-hand", "project"):
            subprocess.run(["git", "clone", "-q", repository, folder / name], check=True)
        (folder / "home").mkdir()
        table = f"[repos.project]\nsetup = {json.dumps(setup)}\ntest = {json.dumps(test)}\n"
        (folder / "home/gofer.toml").write_text(table)
        (folder / "bin").mkdir()
        (folder / "bin/bwrap").symlink_to("/bin/false")

        env = os.environ | {"GOFER_HOME": str(folder / "home")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        without_bubblewrap = env | {"PATH": f"{folder}/bin:{env['PATH']}"}
        by_hand = folder / "by-hand"
        gofer_test = [*GOFER, "test"]
        sides = {
            "by hand": (["bash", "-c", test], by_hand, env),
            "bubblewrap": (gofer_test, folder / "project", env),
            "bubblewrap, warm": (gofer_test, folder / "project", env | {"GOFER_WARM": "true"}),
            "Landlock": (gofer_test, folder / "project", without_bubblewrap),
        }
        seconds(["bash", "-c", setup], by_hand, env)
        times = {name: [] for name in sides}
        try:
            for _ in range(1 + ROUNDS):
                for name, side in sides.items():
                    times[name].append(seconds(*side))
        finally:
            subprocess.run([*GOFER, "warm", "stop"], cwd=folder / "project", env=env)

    # The first round installs, and is left out.
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    print("| Run | Seconds | Ratio |\n|---|--:|--:|")
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {median / medians['by hand']:.2f}× |")


if __name__ == "__main__":
    main(*sys.argv[1:])
