"""CTest 3.21 or later, by its JUnit XML. An ID is the test's name."""

import re
import shlex
from collections.abc import Iterator

from subagents.testing.runners.harness import Case, Harness, Report, TestRunner, escape
from subagents.testing.runners.junit import read_junit

_FAILED = re.compile(r"^[ \t]+\d+ - (.+?) \((?:Failed|Timeout|SEGFAULT|Subprocess aborted)\)", re.M)
# CTest writes no report if it finds no test, or is asked for something else, as with `--version`.
_WRAPPER = """
[[ " $* " != *" --output-junit"* ]] || exec "$real" "$@"
{new_report}
"$real" "$@" {options} --output-junit "$report"
code=$?
[[ -s $report ]] || rm "$report"
exit $code
"""


def _prepare(harness: Harness) -> None:
    pattern = f"^({'|'.join(map(escape, harness.tests))})$"
    options = shlex.join(["-R", pattern]) if harness.tests else ""
    harness.wrap("ctest", _WRAPPER.format(new_report=harness.new_report("ctest"), options=options))


def _read(harness: Harness) -> Iterator[Report]:
    return map(read_junit, harness.reports("ctest"))


def _failures_in_log(log: str) -> Iterator[Case]:
    _before, _heading, summary = log.partition("The following tests FAILED:")
    for name in _FAILED.findall(summary):
        yield Case(name, "failed")


CTEST = TestRunner(prepare=_prepare, read=_read, failures_in_log=_failures_in_log)
