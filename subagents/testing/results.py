"""Turning what the runners have reported into the named results of a test run."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from subagents.base.text import listed, one_line, shorten
from subagents.core.test_run import TestCounts, TestFailure, TestRun
from subagents.settings.schema import RepoSettings
from subagents.testing.runners.catalog import failures_in_log, read_reports
from subagents.testing.runners.coverage import with_coverage
from subagents.testing.runners.gofer_hooks.ids import ids_that_choose
from subagents.testing.runners.harness import Case, Harness, Report, UnreadableReport

# Further failures have only their names.
_MOST_MESSAGES = 50
_LONGEST_MESSAGE = 600
_MOST_MESSAGE_LINES = 8
_LONGEST_TRACEBACK = 50_000
_MOST_FILES = 20
_LONGEST_ID_LIST = 200
_FILE_IN_TRACEBACK = re.compile(r"(?<![\w./@-])((?:[\w@.-]+/)*[\w.-]+\.\w{1,5})(?::\d|\", line \d)")
# A test that is reported twice has the graver of its two results.
_GRAVITY = {"skipped": 0, "passed": 1, "failed": 2}

# A function that redacts a text of the run's, and makes its paths start at the repository's top.
Clean = Callable[[str], str]


def with_named_results(
    run: TestRun, harness: Harness, commands: RepoSettings, chosen: Sequence[str], clean: Clean
) -> TestRun:
    """Return a run with its tests' results, and as no pass if those are in doubt. This blocks."""
    try:
        by_runner = read_reports(harness, commands)
    except UnreadableReport as problem:
        return _without_report(run, f"but its report {problem}", clean)
    reports = [report for reports in by_runner for report in reports]
    if reports:
        run = _with_reports(run, reports, chosen, clean)
        run = replace(run, reports_by_runner=tuple(map(len, by_runner)))
        if harness.measured:
            with suppress(UnreadableReport):  # The run then says nothing of coverage.
                run = with_coverage(run, harness)
        if commands.test_only:  # The operator's command may run them in any order.
            run = replace(run, keeps_order=False)
        if run.status == "failed" and run.code is None:
            return replace(run, has_stopped_early=True)
        return run
    if chosen and not commands.test_only:
        reason = (
            "but reported no test. Check the IDs, or set test_only and report if Gofer does not "
            "know the runner"
        )
        return _without_report(run, reason, clean)
    return _with_failures_from_output(run, clean)


def _without_report(run: TestRun, reason: str, clean: Clean) -> TestRun:
    """Return a run that lacks its report. It keeps an exit status of failure, and loses a pass."""
    if run.code is None:  # The detail already says why the command did not end.
        return _with_failures_from_output(run, clean)
    run = replace(run, detail=f"{run.detail}, {reason}")
    if run.status == "passed":
        return replace(run, status="not run")
    return _with_failures_from_output(run, clean)


def _with_failures_from_output(run: TestRun, clean: Clean) -> TestRun:
    if run.status != "failed":
        return run
    return replace(run, failures=_failures_of(failures_in_log(run.output), clean))


def _with_reports(
    run: TestRun, reports: Sequence[Report], chosen: Sequence[str], clean: Clean
) -> TestRun:
    reported = [case for report in reports for case in _merged(report.cases)]
    cases = _merged(reported)
    if chosen:  # Some runners report the tests that they have passed over as skipped.
        wanted = set(chosen)
        cases = [
            case for case in cases if case.status != "skipped" or wanted & ids_that_choose(case.id)
        ]
    # Two packages can each have a test with the same ID, and both count.
    kept = {case.id for case in cases}
    numbers = Counter(case.status for case in reported if case.id in kept)
    ran = "\n".join(case.id for case in cases if case.status != "skipped")
    places = _places_of_failures(reports)
    failed = [case for case in cases if case.status == "failed"]
    failures = zip(failed, _failures_of(failed, clean), strict=False)
    run = replace(
        run,
        counts=TestCounts(numbers["passed"], numbers["failed"], numbers["skipped"]),
        failures=tuple(replace(each, places=tuple(places[case.id])) for case, each in failures),
        ran_tests=tuple(clean(ran).split("\n")) if ran else (),
        keeps_order=all(report.keeps_order for report in reports),
        has_stopped_early=any(report.has_stopped_early for report in reports),
        suspects=tuple(clean(test) for report in reports for test in report.suspects),
    )
    if chosen and (run.status == "passed" or not run.has_stopped_early):
        return _checked_against(chosen, cases, run)
    has_given_up = any(report.has_stopped_early and report.cases for report in reports)
    if run.status == "passed" and has_given_up and not run.failures:
        return replace(run, status="not run", detail=f"{run.detail}, but stopped before its end")
    return run


def _merged(reported: Sequence[Case]) -> list[Case]:
    """Return each ID once, in the order in which they were first reported."""
    cases: dict[str, Case] = {}
    for each in reported:
        case = replace(each, id=one_line(each.id)) if "\n" in each.id else each
        known = cases.get(case.id)
        if known is None or _GRAVITY[case.status] > _GRAVITY[known.status]:
            cases[case.id] = case
    return list(cases.values())


def _places_of_failures(reports: Sequence[Report]) -> dict[str, list[int]]:
    """Return the `places` of each failed ID, as TestFailure describes them."""
    places = defaultdict(list)
    earlier_reports: Counter[str] = Counter()
    for report in reports:
        for case in report.cases:
            if case.status == "failed":
                places[case.id].append(earlier_reports[case.id])
        earlier_reports.update({case.id for case in report.cases})
    return places


def _checked_against(chosen: Sequence[str], cases: Sequence[Case], run: TestRun) -> TestRun:
    """Return a run of chosen tests as not run if one of them is unknown, or all were skipped."""
    known: set[str] = set()
    ran: set[str] = set()
    for case in cases:
        ids = ids_that_choose(case.id)
        known |= ids
        if case.status != "skipped":
            ran |= ids
    absent = tuple(test for test in chosen if test not in ran)
    unknown = [test for test in absent if test not in known]
    run = replace(run, absent_tests=absent)
    if unknown:
        reason = f"no test is called {listed(unknown, _LONGEST_ID_LIST)}"
    elif len(absent) == len(chosen):
        reason = "every chosen test was skipped"
    else:
        return run
    has_verdict = run.failures or run.code is None
    return replace(
        run, status=run.status if has_verdict else "not run", detail=f"{run.detail}, but {reason}"
    )


def _failures_of(cases: Sequence[Case], clean: Clean) -> tuple[TestFailure, ...]:
    described = [_described_failure(case, clean) for case in cases[:_MOST_MESSAGES]]
    other_ids = "\n".join(case.id for case in cases[_MOST_MESSAGES:])
    return (*described, *map(TestFailure, clean(other_ids).splitlines()))


def _described_failure(case: Case, clean: Clean) -> TestFailure:
    """Return a failure with its assertion. It is redacted before it is shortened."""
    traceback = clean(case.traceback[:_LONGEST_TRACEBACK])
    message = clean(case.message[:_LONGEST_TRACEBACK]).strip() or traceback
    lines = [line.rstrip() for line in message.splitlines() if line.strip()]
    files = dict.fromkeys(_FILE_IN_TRACEBACK.findall(traceback))
    return TestFailure(
        id=clean(case.id),
        message=shorten("\n".join(lines[:_MOST_MESSAGE_LINES]), _LONGEST_MESSAGE),
        files=tuple(files)[:_MOST_FILES],
    )
