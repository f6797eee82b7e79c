"""Makes pytest run the chosen tests in their order, and report each one."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterator
from typing import Any

import pytest

from .ids import positions_in_order
from .pytest_probe import find_suspects
from .reporting import Reporting, is_harness_free

_NO_TESTS_CODE = 5
# With any other exit code, pytest has given up: at a failed import, or for a fault of its own.
_CODES_OF_A_WHOLE_RUN = (0, 1, _NO_TESTS_CODE)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Iterator[None]:
    if is_harness_free():
        reporting = Reporting("pytest")
        reporter = _Reporter(reporting)
        early_config.pluginmanager.register(reporter)
        # pytest does not clean up after a conftest.py that cannot be imported.
        atexit.register(reporter.pytest_unconfigure)
        if reporting.tests or reporting.probed:
            early_config.pluginmanager.register(_Chooser(reporting))
            # A few tests would fall short of a coverage threshold, and workers keep no order.
            early_config.known_args_namespace.cov_source = []
            if hasattr(early_config.known_args_namespace, "numprocesses"):
                args += ["-n0"]
    yield


class _Reporter:
    """Writes the report."""

    def __init__(self, reporting: Reporting) -> None:
        self._reporting = reporting
        self._has_failed_import = False
        # This stays so if no session starts, as when a conftest.py cannot be imported.
        self._has_stopped_early = True

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._add(report)
        self._has_failed_import |= report.failed

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self._add(report)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        has_given_up = session.shouldfail or session.shouldstop or self._has_failed_import
        self._has_stopped_early = bool(has_given_up) or exitstatus not in _CODES_OF_A_WHOLE_RUN

    def pytest_unconfigure(self) -> None:
        self._reporting.finish(has_stopped_early=self._has_stopped_early)

    def _add(self, report: Any) -> None:
        if report.outcome in ("passed", "skipped"):
            self._reporting.add(report.nodeid, report.outcome)
        elif report.failed:  # A plugin that runs a test again calls the earlier tries "rerun".
            traceback = report.longreprtext
            crash = getattr(report.longrepr, "reprcrash", None)
            errors = [line[1:].strip() for line in traceback.splitlines() if line.startswith("E ")]
            message = crash.message if crash else "\n".join(errors)
            self._reporting.add(report.nodeid, "failed", message, traceback)


class _Chooser:
    """Runs only the chosen tests, or the probe."""

    def __init__(self, reporting: Reporting) -> None:
        self._reporting = reporting

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        """Collect just the files that the IDs name, in place of the command's own paths."""
        # Each chosen test is to have its result, and that of its first try.
        session.config.option.maxfail = 0
        session.config.option.reruns = 0
        root = str(getattr(session.config, "rootpath", None) or session.config.rootdir)
        files = dict.fromkeys(test.partition("::")[0] for test in self._reporting.tests)
        paths = [os.path.join(root, file) for file in files]
        if paths and all(map(os.path.exists, paths)):
            session.config.args = paths
        elif files and all(file.endswith(".py") for file in files):
            session.config.args = list(filter(os.path.exists, paths))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Iterator[None]:
        """Choose and order the tests after every other plugin has had its say."""
        yield
        if self._reporting.tests:
            positions = positions_in_order((item.nodeid for item in items), self._reporting.tests)
            items[:] = [items[position] for position in positions]

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        """Let the command go on if this pytest has none of the tests, since a later one may."""
        if exitstatus == _NO_TESTS_CODE:
            session.exitstatus = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool | None:
        if not self._reporting.probed:
            return None
        self._reporting.suspects = find_suspects(session.items, self._reporting.probed)
        return True
