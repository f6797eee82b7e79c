"""What a test command is given so that its runner reports each test, and runs the chosen ones."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from subagents.base.errors import GoferError
from subagents.base.files import FileStamp, load, read_regular, resolve_inside
from subagents.testing.paths import files_named_in

MOST_REPORT_MEGABYTES = 50
_LONGEST_SCRIPT = 200_000
HOOKS = Path(__file__).with_name("gofer_hooks")

# A wrapper takes its folder off the PATH, or a version manager's shim might start it again.
_WRAPPER = """#!/usr/bin/env bash
wrappers=:{folder}:
others=:$PATH:
while [[ $others == *"$wrappers"* ]]; do others=${{others/"$wrappers"/:}}; done
export PATH=${{others:1:-1}}
real=$(command -v {program}) || exec {program}
[[ -n $GOFER_HARNESS && -z $GOFER_HARNESS_TAKEN ]] || exec "$real" "$@"
{script}
"""

CaseStatus = Literal["passed", "failed", "skipped"]


class UnreadableReport(Exception):
    """A report is missing, cut short or too large. The text completes "its report …"."""


@dataclass(frozen=True)
class Case:
    """How one test ended, as its runner tells it."""

    id: str
    status: CaseStatus
    message: str = ""
    traceback: str = ""


@dataclass(frozen=True)
class Report:
    """What one start of a runner has reported."""

    cases: list[Case]
    has_stopped_early: bool = False
    keeps_order: bool = False
    suspects: list[str] = field(default_factory=list)


_REPORT_JSON = TypeAdapter(Report)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The tests that a run is to have. With none named, it has all."""

    # They run in this order, where the runner allows that.
    tests: tuple[str, ...] = ()
    # A test that is tried after each of the others, to find one that changes how it ends.
    probed: str | None = None


ALL_TESTS = Selection()


@dataclass(kw_only=True)
class Harness:
    """A folder that a test command sees, and the shell lines that make the command use it."""

    selection: Selection
    # By path, the lines of which the runner is to tell whether the tests reach them.
    measured: Mapping[str, Sequence[int]]
    # The operator's command.
    script: str
    folder: Path
    # This is where the command sees `folder`.
    place: Path
    # The real folder with the files that are tested.
    tree: Path
    # The PATH that the command starts with.
    path: str
    shell_lines: list[str] = field(default_factory=list)
    _files_before: dict[str, dict[Path, FileStamp]] = field(default_factory=dict)
    _bytes_read: int = 0

    def __post_init__(self) -> None:
        for name in ("bin", "reports"):
            (self.folder / name).mkdir(parents=True)
        self.write_json("selection.json", vars(self.selection))
        self.shell_lines.append(f"export GOFER_HARNESS={shlex.quote(str(self.place))}")
        self.shell_lines.append('export PATH="$GOFER_HARNESS/bin:$PATH"')

    @property
    def tests(self) -> tuple[str, ...]:
        return self.selection.tests

    def mentions(self, text: str) -> bool:
        """Return whether the command, or a script or Makefile that it runs, holds some text."""
        names = files_named_in(self.script)
        if "make" in names:
            names.add("Makefile")
        for name in names:
            file = resolve_inside(self.tree, name)
            if file and text.encode() in (read_regular(file, _LONGEST_SCRIPT) or b""):
                return True
        return text in self.script

    def write_json(self, name: str, value: object) -> None:
        (self.folder / name).write_text(json.dumps(value))

    def add_hook(self, name: str) -> str:
        """Copy a file of `gofer_hooks` into the harness, and return its path in the sandbox."""
        shutil.copyfile(HOOKS / name, self.folder / name)
        return str(self.place / name)

    def wrap(self, program: str, script: str) -> None:
        """Have a bash script run in place of a program, if the machine has that program.

        The script finds the program in `$real`. It does not run for a program that a test starts.
        """
        if not shutil.which(program, path=self.path):
            return
        folder = shlex.quote(str(self.place / "bin"))
        wrapper = self.folder / "bin" / program
        wrapper.write_text(_WRAPPER.format(folder=folder, program=program, script=script))
        wrapper.chmod(0o755)

    def new_report(self, suffix: str) -> str:
        """Return the lines with which a wrapper makes an empty report, whose path is `$report`."""
        template = shlex.quote(f"{self.place}/reports/XXXXXX.{suffix}")
        return f'report=$(mktemp {template})\nexport GOFER_HARNESS_TAKEN="$report"'

    def reports(self, suffix: str) -> Iterator[bytes]:
        """Yield the reports in the harness whose names end with `suffix`, the oldest first."""
        for file in _by_age(_stamps(self.folder, f"reports/*.{suffix}")):
            yield self._read(file)

    def hook_reports(self, runner: str) -> Iterator[Report]:
        """Yield the reports that Gofer's own hook in a runner has written."""
        for data in self.reports(f"{runner}.json"):
            try:
                yield _REPORT_JSON.validate_json(data)
            except ValidationError:
                raise UnreadableReport("is cut short") from None

    def expect_in_tree(self, pattern: str) -> None:
        """Note the files that match a glob before the run, so that only new ones are read."""
        self._files_before[pattern] = _stamps(self.tree, pattern)

    def is_expected(self, pattern: str) -> bool:
        return pattern in self._files_before

    def reports_in_tree(self, pattern: str) -> Iterator[bytes]:
        """Yield the files that match an expected glob, and that the run has written."""
        before = self._files_before[pattern]
        stamps = _stamps(self.tree, pattern)
        for file in _by_age(stamps):
            if stamps[file] != before.get(file):
                yield self._read(file)

    def _read(self, file: Path) -> bytes:
        """Return a report. No link is followed, since the tests may have made one."""
        bytes_left = MOST_REPORT_MEGABYTES * 1_000_000 - self._bytes_read
        try:
            data, _stamp = load(file, bytes_left + 1) or (b"", None)
        except (GoferError, OSError):
            raise UnreadableReport("is not a regular file") from None
        if len(data) > bytes_left:
            raise UnreadableReport(f"is over {MOST_REPORT_MEGABYTES} MB")
        self._bytes_read += len(data)
        return data


@dataclass(frozen=True, kw_only=True)
class TestRunner:
    """All that Gofer knows of one test runner."""

    prepare: Callable[[Harness], None]
    # This yields nothing if the command did not start the runner. It may raise UnreadableReport.
    read: Callable[[Harness], Iterable[Report]]
    # This finds the runner's failures in printed output, such as a log of CI.
    failures_in_log: Callable[[str], Iterable[Case]]
    # This turns a plain command of the runner into one that runs some tests in order, for a person
    # to type. It gives None for any other command.
    command_for: Callable[[str, Iterable[str]], str | None] = lambda script, tests: None


def escape(text: str) -> str:
    """Return a regular expression for just this text, which JavaScript, Go and CMake all read."""
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text)


def _stamps(folder: Path, pattern: str) -> dict[Path, FileStamp]:
    return {file: FileStamp.of(file.lstat()) for file in folder.glob(pattern)}


def _by_age(stamps: dict[Path, FileStamp]) -> list[Path]:
    return sorted(stamps, key=lambda file: (stamps[file].modified_ns, file))
