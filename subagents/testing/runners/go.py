"""`go test`, by what `-v` prints. An ID is `example.com/shop/pay::TestRate/rounds_up`."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from subagents.testing.runners.harness import Case, CaseStatus, Harness, Report, TestRunner, escape

_TEST_SPEAKS = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)")
_TEST_ENDS = re.compile(r" *--- (PASS|FAIL|SKIP): (\S+) \(")
_PACKAGE_ENDS = re.compile(r"(ok|FAIL|\?) *\t(\S+)")
_STATUSES: dict[str, CaseStatus] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_WRAPPER = """
[[ $1 == test && " $* " != *" -c "* ]] || exec "$real" "$@"
shift
before=()
while (($#)) && [[ $1 != -args ]]; do before+=("$1"); shift; done
{new_report}
set -o pipefail
"$real" test -v "${{before[@]}}" {options} "$@" | tee "$report"
"""


def _prepare(harness: Harness) -> None:
    patterns = []
    for test in harness.tests:
        package, _, name = test.rpartition("::")
        is_whole_package = not package and not name.startswith(("Test", "Example", "Fuzz"))
        levels = (f"^{escape(level)}$" for level in name.split("/"))
        patterns.append("." if is_whole_package else "/".join(levels))
    options = shlex.quote(f"-run={'|'.join(patterns)}") if patterns else ""
    harness.wrap("go", _WRAPPER.format(new_report=harness.new_report("go"), options=options))


def _read(harness: Harness) -> Iterator[Report]:
    for data in harness.reports("go"):
        output = _as_plain_output(data.decode(errors="replace"))
        cases = list(_cases_in(output))
        # A panic ends its package's tests, and a package that fails by itself has not run them all.
        has_broken_package = any("::" not in case.id for case in cases)
        has_panicked = re.search(r"^panic: ", output, re.M) is not None
        if output:
            yield Report(cases, has_stopped_early=has_broken_package or has_panicked)


def _as_plain_output(output: str) -> str:
    """Return what `go test -json` has printed as plain output, package by package."""
    by_package = defaultdict(list)
    for line in output.splitlines():
        with suppress(ValueError, KeyError, TypeError):
            event = json.loads(line) if line.startswith('{"Time":') else {}
            by_package[event["Package"]].append(str(event["Output"]))
    return "".join(text for texts in by_package.values() for text in texts) or output


def _cases_in(output: str) -> Iterator[Case]:
    """Yield the tests of each package. Its name is printed only after them."""
    statuses: dict[str, CaseStatus] = {}
    printed: dict[str, list[str]] = defaultdict(list)
    unfinished = set()
    current = ""
    for line in output.splitlines():
        speaking = _TEST_SPEAKS.match(line)
        ending = _TEST_ENDS.match(line)
        package_ending = _PACKAGE_ENDS.match(line)
        if speaking:
            current = speaking[1]
            if line.startswith("=== RUN"):
                unfinished.add(current)
        elif ending:
            current = ending[2]
            unfinished.discard(current)
            if statuses.get(current) != "failed":  # With `-count`, a test ends several times.
                statuses[current] = _STATUSES[ending[1]]
        elif package_ending:
            yield from _cases_of_package(package_ending[2], statuses, printed)
            # A package fails by itself if it does not compile, or if a test ends the process.
            if package_ending[1] == "FAIL" and (unfinished or "failed" not in statuses.values()):
                yield Case(package_ending[2], "failed", line, "\n".join(printed[current]))
            statuses = {}
            unfinished.clear()
            printed.clear()
        elif line not in ("PASS", "FAIL") and not line.startswith("=== "):
            printed[current].append(line.strip())


def _cases_of_package(
    package: str, statuses: dict[str, CaseStatus], printed: dict[str, list[str]]
) -> Iterator[Case]:
    """Yield a package's tests, without those that only sum up their subtests."""
    summed_up = {(name.rpartition("/")[0], status) for name, status in statuses.items()}
    for name, status in statuses.items():
        if (name, status) not in summed_up:
            yield Case(f"{package}::{name}", status, traceback="\n".join(printed[name]))


def _failures_in_log(log: str) -> Iterator[Case]:
    return (case for case in _cases_in(log) if case.status == "failed")


GO = TestRunner(prepare=_prepare, read=_read, failures_in_log=_failures_in_log)
