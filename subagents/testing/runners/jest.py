"""Jest, through a results processor. An ID is `test/pay.test.js::rate rounds up`."""

import re
from collections.abc import Iterator

from subagents.testing.runners.coverage import javascript_globs
from subagents.testing.runners.harness import Case, Harness, TestRunner, escape
from subagents.testing.runners.node_hooks import add_node_options, files_and_names

_FILE_OR_FAILURE = re.compile(r"^ ?(?:FAIL|PASS) +(\S+\.[cm]?[jt]sx?)(?: \(.*)?$|^  ● (.+)$", re.M)


def _prepare(harness: Harness) -> None:
    options = [f"--testResultsProcessor={harness.add_hook('jest_results.cjs')}"]
    files, names = files_and_names(harness.tests)
    if harness.tests:
        options += ["--coverage=false", "--passWithNoTests"]
    if files:
        # A path on the command line would add to the operator's paths, and not narrow them.
        options.append(f"--testPathIgnorePatterns=^(?!.*/(?:{'|'.join(map(escape, files))}))")
    if names:
        options.append(f"--testNamePattern=^(?:{'|'.join(map(escape, names))})(?: |$)")
    measuring = [f"--collectCoverageFrom={glob}" for glob in javascript_globs(harness)]
    if measuring:
        measuring += [
            "--coverage",
            "--coverageReporters=lcovonly",
            "--coverageDirectory={coverage}",
        ]
    add_node_options(harness, "jest", options=options, measuring=measuring)


def _failures_in_log(log: str) -> Iterator[Case]:
    file = ""
    for next_file, title in _FILE_OR_FAILURE.findall(log):
        file = next_file or file
        if title == "Test suite failed to run":
            yield Case(file, "failed", title)
        elif file and title and title != "Console":
            yield Case(f"{file}::{title.replace(' › ', ' ')}", "failed")


JEST = TestRunner(
    prepare=_prepare,
    read=lambda harness: harness.hook_reports("jest"),
    failures_in_log=_failures_in_log,
)
