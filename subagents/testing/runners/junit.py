"""Reading JUnit XML, which many runners write."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import ParseError, fromstring

from junitparser import Error, Failure, TestCase

from subagents.testing.runners.harness import Case, Harness, Report, UnreadableReport

# This makes a test's ID from its class's name, which may be empty, and its own name.
MakeId = Callable[[str, str], str]


def dotted_id(class_name: str, name: str) -> str:
    return name if class_name in ("", name) else f"{class_name}.{name}"


def read_junit(data: bytes, make_id: MakeId = dotted_id) -> Report:
    """Return the tests in a report, or raise UnreadableReport."""
    try:
        root = fromstring(data.lstrip())
    except (ParseError, ValueError, LookupError):
        raise UnreadableReport("is cut short, or is not XML") from None
    if root.tag not in ("testsuites", "testsuite"):
        raise UnreadableReport("is not JUnit XML")
    # Some runners put a test outside of any suite, where junitparser's own walk would miss it.
    tests = map(TestCase.fromelem, root.iter("testcase"))
    return Report([_case_of(test, make_id) for test in tests])


def read_build_reports(
    harness: Harness, pattern: str, make_id: MakeId, *, module_files: str
) -> Iterator[Report]:
    """Yield the reports that a build tool has written into the tree, if they were expected.

    `module_files` is a glob for the build files of its modules. With modules, a failure counts as
    an early stop, since no report shows a module that was skipped or did not compile.
    """
    if not harness.is_expected(pattern):
        return
    has_modules = any(harness.tree.glob(module_files))
    for data in harness.reports_in_tree(pattern):
        cases = read_junit(data, make_id).cases
        has_failed = any(case.status == "failed" for case in cases)
        yield Report(cases, has_stopped_early=has_modules and has_failed)


def _case_of(test: TestCase, make_id: MakeId) -> Case:
    test_id = make_id(test.classname or "", test.name or "")
    for result in test.result:
        if isinstance(result, Failure | Error):
            traceback = result.text or test.system_out or ""
            return Case(test_id, "failed", result.message or "", traceback)
    return Case(test_id, "skipped" if test.is_skipped else "passed")
