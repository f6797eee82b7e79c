"""Maven, by Surefire's JUnit XML. An ID is `com.shop.RateTest#roundsUp`."""

import re
import shlex
from collections.abc import Iterator

from subagents.testing.runners.harness import Case, Harness, Report, TestRunner
from subagents.testing.runners.junit import read_build_reports

_REPORTS = "**/target/*-reports/TEST-*.xml"
# Surefire 2 prints `rounds(shop.RateTest)`, and Surefire 3 `shop.RateTest.rounds`.
_FAILED = re.compile(
    r"^(?:\[ERROR\] )?(?:(\w+)(?:\[.*\])?\(([\w.$]+)\)|([\w.$]+)\.(\w+)\S*) +(?:-- )?"
    r"Time elapsed: .* <<< (?:FAILURE|ERROR)!",
    re.M,
)
# A parameterized test is chosen by its method. Maven's script would split or expand anything else.
_CHOOSABLE = re.compile(r"[\w.$]+(?:#\w+)?")


def _prepare(harness: Harness) -> None:
    if not (harness.mentions("mvn") or (harness.tree / "pom.xml").exists()):
        return
    harness.expect_in_tree(_REPORTS)
    if harness.tests:
        matches = filter(None, map(_CHOOSABLE.match, harness.tests))
        names = ",".join(match[0].replace("$", "?") for match in matches) or "None"
        options = f" -Dtest={names} -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false"
        harness.shell_lines.append(f'export MAVEN_OPTS="$MAVEN_OPTS"{shlex.quote(options)}')


def _id_of(class_name: str, name: str) -> str:
    return f"{class_name}#{name}" if name else class_name


def _read(harness: Harness) -> Iterator[Report]:
    return read_build_reports(harness, _REPORTS, _id_of, module_files="*/pom.xml")


def _failures_in_log(log: str) -> Iterator[Case]:
    lines = "\n".join(line for line in log.split("\n") if " <<< " in line)
    for old_method, old_class, class_name, method in _FAILED.findall(lines):
        yield Case(_id_of(class_name or old_class, method or old_method), "failed")


MAVEN = TestRunner(prepare=_prepare, read=_read, failures_in_log=_failures_in_log)
