"""pytest, through a plugin. An ID is `tests/test_pay.py::TestRate::test_rounds[a b]`.

Its own JUnit XML has no IDs, and asking for it would take the place of the project's report.
"""

import re
import shlex
from collections.abc import Iterable, Iterator

from subagents.testing.runners.harness import Case, Harness, TestRunner
from subagents.testing.runners.python_hooks import add_python_hooks

_FAILED = re.compile(
    r"^(?:FAILED|ERROR) ([^\s:]+::[^\s\[]+(?:\[.*?\])?|[^\s:]+\.py)(?: - (.*))?$", re.M
)
# After the program, this allows only paths and the options that change what is printed.
_PLAIN_COMMAND = re.compile(
    r"([\w./=: -]*?\bpytest)(?: +(?:-[qvsx]+|-r\w+|--tb=\w+|-p no:\w+|\w[\w./-]*))*"
)


def _prepare(harness: Harness) -> None:
    """Offer the plugin as an entry point, which does no harm where it cannot be imported."""
    add_python_hooks(harness)
    record = harness.folder / "python/packages/gofer_hooks-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: gofer-hooks\nVersion: 0\n")
    (record / "entry_points.txt").write_text("[pytest11]\ngofer = gofer_hooks.pytest_plugin\n")


def _failures_in_log(log: str) -> Iterator[Case]:
    for test_id, message in _FAILED.findall(log):
        yield Case(test_id, "failed", message)


def _command_for(script: str, tests: Iterable[str]) -> str | None:
    plain = _PLAIN_COMMAND.fullmatch(script)
    return plain and f"{plain[1]} -p no:randomly {shlex.join(tests)}"


PYTEST = TestRunner(
    prepare=_prepare,
    read=lambda harness: harness.hook_reports("pytest"),
    failures_in_log=_failures_in_log,
    command_for=_command_for,
)
