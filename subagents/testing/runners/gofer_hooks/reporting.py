"""A Python hook's side of the harness: the selection that it reads, and the report it writes."""

from __future__ import annotations

import json
import os
import sys
import tempfile

_FOLDER = os.environ.get("GOFER_HARNESS", "")
_TAKEN = "GOFER_HARNESS_TAKEN"


def is_harness_free() -> bool:
    """Return whether this is the runner that the command started, and not one inside a test."""
    return bool(_FOLDER) and _TAKEN not in os.environ


class Reporting:
    """One runner's use of the harness, from its start to its report."""

    def __init__(self, runner: str) -> None:
        os.environ[_TAKEN] = runner
        with open(f"{_FOLDER}/selection.json") as file:
            selection = json.load(file)
        self.tests: list[str] = selection["tests"]
        self.probed: str | None = selection["probed"]
        self.suspects: list[str] = []
        self._cases: list[dict[str, str]] = []
        self._process = os.getpid()
        # It is opened now, since a test may leave `open` or the file system faked.
        descriptor, _path = tempfile.mkstemp(f".{runner}.json", dir=f"{_FOLDER}/reports")
        self._file = os.fdopen(descriptor, "w")
        if "gofer_hooks.lines" in sys.modules:  # Even an empty report shows that lines are watched.
            open(f"{_FOLDER}/reports/lines.python.lcov", "a").close()

    def add(self, test: str, status: str, message: str = "", traceback: str = "") -> None:
        case = {"id": test, "status": status, "message": message, "traceback": traceback}
        # JSON has no room for half a character.
        self._cases.append(
            {key: text.encode(errors="replace").decode() for key, text in case.items()}
        )

    def finish(self, *, has_stopped_early: bool) -> None:
        """Write the report, unless that is done, or this is a process that a test has forked."""
        if self._file.closed or os.getpid() != self._process:
            return
        report = {
            "cases": self._cases,
            "has_stopped_early": has_stopped_early,
            "keeps_order": True,
            "suspects": self.suspects,
        }
        with self._file:
            self._file.write(json.dumps(report))
        os.environ.pop(_TAKEN, None)
