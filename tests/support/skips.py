"""With `--no-skips`, as in CI, a test that would be skipped fails with the reason for the skip.

So a test that lacks a program or a server only has to skip, in any of pytest's ways.
"""

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test instead of skipping it.")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return _failed_if_skipped(report, item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    report = yield
    return _failed_if_skipped(report, collector.config)


def _failed_if_skipped(report, config):
    is_expected_failure = hasattr(report, "wasxfail")
    if config.getoption("--no-skips") and report.skipped and not is_expected_failure:
        _file, _line, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason}\nWith --no-skips, every test has to run."
    return report
