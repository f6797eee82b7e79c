"""Gradle, by its JUnit XML and an init script. An ID is `com.shop.RateTest.roundsUp`."""

import re
from collections.abc import Iterator

from subagents.testing.runners.harness import Case, Harness, Report, TestRunner
from subagents.testing.runners.junit import dotted_id, read_build_reports

_REPORTS = "**/test-results/**/TEST-*.xml"
# A log leaves out the package, so its IDs are shorter than a report's.
_FAILED = re.compile(r"^([\w.$]+) > (.+) FAILED$", re.M)
_INIT_FOLDER = '"${GRADLE_USER_HOME:-$HOME/.gradle}/init.d"'


def _prepare(harness: Harness) -> None:
    if not (harness.mentions("gradle") or any(harness.tree.glob("*.gradle*"))):
        return
    harness.expect_in_tree(_REPORTS)
    harness.add_hook("gofer.gradle")
    copy = f'mkdir -p {_INIT_FOLDER} && cp "$GOFER_HARNESS/gofer.gradle" {_INIT_FOLDER}'
    harness.shell_lines.append(copy)


def _id_of(class_name: str, name: str) -> str:
    return dotted_id(class_name, name.removesuffix("()"))


def _read(harness: Harness) -> Iterator[Report]:
    return read_build_reports(harness, _REPORTS, _id_of, module_files="*/build.gradle*")


def _failures_in_log(log: str) -> Iterator[Case]:
    for class_name, name in _FAILED.findall(log):
        yield Case(_id_of(class_name, name), "failed")


GRADLE = TestRunner(prepare=_prepare, read=_read, failures_in_log=_failures_in_log)
