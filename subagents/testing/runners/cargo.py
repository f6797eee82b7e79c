"""`cargo test`, by what it prints. An ID is `pay::tests::rounds_up`."""

import re
import shlex
from collections.abc import Iterator

from subagents.testing.runners.harness import Case, Harness, Report, TestRunner, UnreadableReport

_STARTS = re.compile(r"^running \d+ tests?$", re.M)
_ENDS = re.compile(r"^test result: ", re.M)
# An example in the documentation is named with its line, which any edit above it would change.
_LINE = re.compile(r" ?\(line \d+\)")
_TEST = re.compile(r"^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ignored)?", re.M)
_FAILED_LIST = re.compile(r"^failures:\n((?:    \S.*\n)+)\ntest result: FAILED", re.M)
_PRINTED = re.compile(r"^---- (.+) stdout ----\n((?:(?!---- |failures:$).*\n)*)", re.M)
_PANIC = re.compile(r"panicked at .*\n((?:(?!note: |stack backtrace).+\n)+)")
_DOC_TEST = re.compile(r"\S+\.rs -(?: (\S+))?")
# Quiet output names no test that passes, and cargo would stop after the first program that fails.
_WRAPPER = """
before=()
[[ $1 != +* ]] || {{ before+=("$1"); shift; }}
[[ $1 == test || $1 == t ]] || exec "$real" "${{before[@]}}" "$@"
while (($#)) && [[ $1 != -- ]]; do
    [[ $1 == -q || $1 == --quiet || $1 == --no-fail-fast ]] || before+=("$1")
    shift
done
shift
after=()
for word; do [[ $word == -q || $word == --quiet ]] || after+=("$word"); done
{new_report}
set -o pipefail
"$real" "${{before[@]}}" --no-fail-fast -- "${{after[@]}}" {filters} | tee "$report"
"""


def _prepare(harness: Harness) -> None:
    # A filter matches any part of a name. rustdoc splits it at spaces, so an example in the
    # documentation is chosen by the item that it belongs to.
    filters = []
    for test in harness.tests:
        doc_test = _DOC_TEST.fullmatch(test)
        filters.append((doc_test[1] or test.partition(" ")[0]) if doc_test else test)
    new_report = harness.new_report("cargo")
    harness.wrap("cargo", _WRAPPER.format(new_report=new_report, filters=shlex.join(filters)))


def _read(harness: Harness) -> Iterator[Report]:
    for data in harness.reports("cargo"):
        output = data.decode(errors="replace")
        _before, *programs = _STARTS.split(output)
        if len(programs) > len(_ENDS.findall(output)):
            raise UnreadableReport("is cut short")
        yield from map(_report_of, programs)


def _report_of(output: str) -> Report:
    """Return the report of one test program. Two of them may have tests with the same names."""
    # A failed test is listed twice, and its failure outweighs what it seems to be here.
    cases = [
        Case(_LINE.sub("", name), "skipped" if is_ignored else "passed")
        for name, is_ignored in _TEST.findall(output)
    ]
    return Report([*cases, *_failures_in_log(output)])


def _failures_in_log(log: str) -> Iterator[Case]:
    printed = dict(_PRINTED.findall(log))
    for names in _FAILED_LIST.findall(log):
        for name in map(str.strip, names.splitlines()):
            traceback = printed.get(name, "")
            panic = _PANIC.search(traceback)
            yield Case(_LINE.sub("", name), "failed", panic[1] if panic else "", traceback)


CARGO = TestRunner(prepare=_prepare, read=_read, failures_in_log=_failures_in_log)
