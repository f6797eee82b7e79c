"""`node --test`, through a reporter. An ID is `test/pay.test.js::rate > rounds up`.

Its own JUnit reporter does not say in which file a test is.
"""

import re
from collections.abc import Iterator

from subagents.testing.runners.coverage import javascript_globs
from subagents.testing.runners.harness import Case, Harness, TestRunner, escape
from subagents.testing.runners.node_hooks import add_node_options, files_and_names

# Neither the `spec` format nor TAP gives the suites beside a failure, so a log's IDs lack them.
_FAILED_IN_SPEC = re.compile(
    r"^test at (?P<file>\S+?):\d+:\d+\n✖ (?P<name>.+?) \([\d.]+ms\)$", re.M
)
_FAILED_IN_TAP = re.compile(
    r"^ *not ok \d+ - (?P<name>.+)\n(?: +(?:---|duration_ms: .*|type: 'test')\n)+"
    r" +location: '(?P<file>.+?):\d+:\d+'\n +failureType: '(?!subtestsFailed)",
    re.M,
)


def _prepare(harness: Harness) -> None:
    reporter = harness.add_hook("node_test_reporter.cjs")
    options = [f"--test-reporter={reporter}", "--test-reporter-destination={report}"]
    files, names = files_and_names(harness.tests)
    # Node 20 matches a pattern against a test's own name, without those of its suites.
    options += [f"--test-name-pattern=^{escape(name.split(' > ')[-1])}$" for name in names]
    measuring = []
    if javascript_globs(harness):
        measuring = ["--experimental-test-coverage", "--test-reporter=lcov"]
        measuring.append("--test-reporter-destination={coverage}")
    add_node_options(harness, "node_test", options=options, files=files, measuring=measuring)


def _failures_in_log(log: str) -> Iterator[Case]:
    for failure in (*_FAILED_IN_SPEC.finditer(log), *_FAILED_IN_TAP.finditer(log)):
        yield Case(f"{failure['file']}::{failure['name']}", "failed")


NODE_TEST = TestRunner(
    prepare=_prepare,
    read=lambda harness: harness.hook_reports("node_test"),
    failures_in_log=_failures_in_log,
)
