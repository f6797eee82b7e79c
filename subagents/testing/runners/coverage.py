"""Finding which of some changed lines no test has run. Every runner reports that as LCOV."""

import hashlib
import re
from collections import defaultdict
from dataclasses import replace

from subagents.base.files import read_regular, resolve_inside
from subagents.core.test_run import TestRun
from subagents.testing.runners.harness import Harness

_LONGEST_SOURCE = 1_000_000
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
# These runners list only the files that were loaded, so a file that they leave out was not run.
_SUFFIXES_BY_RUNNER = {"python": (".py",), "node_test": (".js", ".mjs", ".cjs")}
_RECORD = re.compile(r"^(?:SF:(.+)|DA:(\d{1,9}),(\d+).*|UNMEASURED)$", re.MULTILINE)


def watch_python_files(harness: Harness) -> None:
    """Tell the Python hook which lines to watch, if there are any."""
    watched = []
    for path, lines in harness.measured.items():
        file = resolve_inside(harness.tree, path) if path.endswith(".py") else None
        source = file and read_regular(file, _LONGEST_SOURCE)
        if source:
            digest = hashlib.sha256(source).hexdigest()
            watched.append({"path": path, "sha256": digest, "lines": lines})
    if watched:
        harness.write_json("measured.json", watched)


def javascript_globs(harness: Harness) -> list[str]:
    """Return a glob for each JavaScript file to measure, which holds from any folder."""
    names = (path.rpartition("/")[2] for path in harness.measured if _JAVASCRIPT.search(path))
    return sorted({"**/" + re.sub(r"[^\w.-]", "?", name) for name in names})


def with_coverage(run: TestRun, harness: Harness) -> TestRun:
    """Return a run with the watched lines that it did not reach, in each measured file."""
    hits: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    unmeasured = set()
    suffixes: tuple[str, ...] = ()
    for runner in ("python", "node_test", "javascript"):
        for data in harness.reports(f"{runner}.lcov"):
            suffixes += _SUFFIXES_BY_RUNNER.get(runner, ())
            path = ""
            for name, line, times in _RECORD.findall(data.decode(errors="replace")):
                if name:
                    path = _watched_path(harness, name)
                    hits.setdefault(path, defaultdict(int))
                elif line:
                    hits[path][int(line)] += times != "0"
                else:
                    unmeasured.add(path)
    unrun = {}
    for path, lines in harness.measured.items():
        if path in hits:
            unrun[path] = tuple(line for line in lines if hits[path].get(line) == 0)
        elif path.endswith(suffixes):
            unrun[path] = tuple(lines)
    unrun = {path: lines for path, lines in unrun.items() if path not in unmeasured}
    reached = (path for path in unrun if any(map(hits[path].get, harness.measured[path])))
    return replace(run, unrun_lines=unrun, reached_files=tuple(reached))


def _watched_path(harness: Harness, name: str) -> str:
    """Return a reported file's path from the top of the tree. A runner may start in any folder."""
    file = resolve_inside(harness.tree, name)
    if file and file.exists():
        return name
    endings = [path for path in harness.measured if path.endswith(f"/{name}")]
    return endings[0] if len(endings) == 1 else name
