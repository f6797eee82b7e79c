"""unittest and what builds on its runner. An ID is `tests.test_pay.RateTest.test_rounds`."""

import re
import shlex
from collections.abc import Iterable, Iterator

from subagents.testing.runners.harness import Case, TestRunner
from subagents.testing.runners.python_hooks import add_python_hooks

_FAILED = re.compile(r"^(?:FAIL|ERROR): (\w+) \(([\w.]+)\)", re.M)
_PLAIN_COMMAND = re.compile(r"([\w./=: -]*? -m unittest)(?: +(?:-[qvbf]+|discover))*")


def _failures_in_log(log: str) -> Iterator[Case]:
    for method, place in _FAILED.findall(log):
        # Before Python 3.11, the brackets hold only the class.
        yield Case(place if place.endswith(f".{method}") else f"{place}.{method}", "failed")


def _command_for(script: str, tests: Iterable[str]) -> str | None:
    plain = _PLAIN_COMMAND.fullmatch(script)
    return plain and f"{plain[1]} {shlex.join(tests)}"


UNITTEST = TestRunner(
    prepare=add_python_hooks,
    read=lambda harness: harness.hook_reports("unittest"),
    failures_in_log=_failures_in_log,
    command_for=_command_for,
)
