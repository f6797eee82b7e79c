"""Makes unittest's text runner run the chosen tests, and report each one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from unittest.suite import BaseTestSuite, TestSuite

from .ids import ids_that_choose, positions_in_order
from .reporting import Reporting, is_harness_free

# unittest puts a test with such an ID in the place of a module that it cannot import.
_FAILED_IMPORT = "unittest.loader._FailedTest."


def hook_into(runner_class: Any) -> None:
    """Wrap the `run` method of TextTestRunner."""
    run = runner_class.run

    def run_and_report(runner: Any, test: Any) -> Any:
        if not is_harness_free():
            return run(runner, test)
        reporting = Reporting("unittest")
        cases = list(_cases_in(test))
        if reporting.tests:
            cases = _choose(cases, reporting.tests)
            test = TestSuite(cases)
        ids = [_id_of(case) for case in cases]
        has_failed_import = any(case.id().startswith(_FAILED_IMPORT) for case in cases)
        del cases  # A suite frees each test once it has run.
        result = run(runner, test)
        _report(reporting, ids, result, has_failed_import)
        if reporting.tests and not ids:
            # A later runner may have the chosen tests, so the command has to go on. From Python
            # 3.12 on, unittest exits with 5 if this count is zero.
            result.testsRun = 1
        return result

    runner_class.run = run_and_report


def _cases_in(test: Any) -> Iterator[Any]:
    if isinstance(test, BaseTestSuite):
        for part in test:
            yield from _cases_in(part)
    elif hasattr(test, "id"):
        yield test


def _id_of(case: Any) -> str:
    """Return the ID of a test, of the test that a subtest is in, or of a fixture's class."""
    test_id = str(getattr(case, "test_case", case).id()).replace(_FAILED_IMPORT, "")
    # A failed fixture is called `setUpClass (tests.test_pay.RateTest)`.
    is_fixture = test_id.startswith(("setUp", "tearDown")) and test_id.endswith(")")
    return test_id[:-1].partition(" (")[2] if is_fixture else test_id


def _choose(cases: list[Any], chosen: list[str]) -> list[Any]:
    """Return the chosen tests in order, with the failed imports of modules that would hold one."""
    containers = {name for test in chosen for name in ids_that_choose(test)}.difference(chosen)
    failed_imports = [
        case
        for case in cases
        if case.id().startswith(_FAILED_IMPORT) and _id_of(case) in containers
    ]
    positions = positions_in_order(map(_id_of, cases), chosen)
    return failed_imports + [cases[position] for position in positions]


def _report(reporting: Reporting, ids: list[str], result: Any, has_failed_import: bool) -> None:
    """Write the report. unittest lists only what did not pass, so the other tests have passed."""
    failures = [*result.failures, *result.errors]
    failures += [(case, "Unexpected success") for case in result.unexpectedSuccesses]
    skipped = {_id_of(case) for case, _ in result.skipped if not hasattr(case, "test_case")}
    skipped |= {_id_of(case) for case, _ in result.expectedFailures}
    failed_fixtures = {_id_of(case) for case, _ in failures}.difference(ids)
    not_run = skipped | failed_fixtures
    for test in ids[: result.testsRun] if result.shouldStop else ids:
        reporting.add(test, "skipped" if not_run & ids_that_choose(test) else "passed")
    for case, traceback in failures:
        reporting.add(_id_of(case), "failed", _exception_in(traceback), traceback)
    reporting.finish(
        has_stopped_early=bool(result.shouldStop or failed_fixtures or has_failed_import)
    )


def _exception_in(traceback: str) -> str:
    """Return what follows the last frame of a traceback."""
    lines = traceback.rpartition('\n  File "')[2].splitlines()[1:]
    while lines and lines[0].startswith(" "):
        del lines[0]
    return "\n".join(lines) or traceback
