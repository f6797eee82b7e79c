"""The run of all tests with a change, and whether the change is to blame for what fails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from subagents.core.test_run import TestFailure, TestRun
from subagents.sandbox.causes import NOT_FOUND_CODE
from subagents.testing.choosing import few_of
from subagents.testing.proof.definitions import definition_of, is_in_file
from subagents.testing.proof.runs import ProofRuns, with_only
from subagents.testing.search_runner import FILES_THAT_RUNS_LACK

# A new failure counts once it has come back this often when run alone.
_CONFIRMING_RUNS = 3
_PASSES_AFTER_A_FAILURE = 2


@dataclass(frozen=True)
class SuiteResult:
    """How all tests ended with the change. `passing` allows for the base's own failures."""

    state: Literal["passing", "failing", "unknown"]
    run: TestRun
    reason: str = ""
    # The failures that the change is to blame for.
    failures: tuple[TestFailure, ...] = ()
    flaky_tests: tuple[str, ...] = ()


async def run_suite(runs: ProofRuns) -> SuiteResult:
    """Run all tests on the merged files, and measure which changed lines they reach."""
    change = runs.change
    lines = {file.path: file.new_code_lines for file in change.files if file.changes_code}
    measured = replace(change.merged, measured={path: each for path, each in lines.items() if each})
    run = await runs.whole(measured, f"running the tests on {change.base_name}")
    if run.status == "passed":
        return SuiteResult("passing", run)
    if run.status == "not run" or run.code == NOT_FOUND_CODE:
        return SuiteResult("unknown", run, f"the tests did not run: {run.detail}")
    run = await runs.compared(measured, run)
    if run.names_every_failure and run.base and not _blamed(runs, run):
        return SuiteResult("passing", run)
    if await measured.lacks_changes_since(change.base_commit):
        return SuiteResult("unknown", run, f"the tests fail, but it changes {FILES_THAT_RUNS_LACK}")
    steady = await _failing_alone(runs, _blamed(runs, run))
    if steady:
        return SuiteResult("failing", run, failures=steady)
    return await _judge_by_a_second_run(runs, run)


def changed_tests(runs: ProofRuns, tests: Sequence[str]) -> list[str]:
    """Return those of some IDs whose tests the change adds or edits."""
    changed = []
    for file in runs.change.files:
        edited = file.changed_definitions
        in_file = (test for test in tests if edited and is_in_file(test, file.path, edited))
        candidates = (test for test in in_file if any(each.has_id(test) for each in edited))
        changed += [test for test in candidates if definition_of(test, file.definitions) in edited]
    return list(dict.fromkeys(changed))


def _blamed(runs: ProofRuns, run: TestRun) -> list[TestFailure]:
    """Return the failures that the base lacks, and those of the change's own tests."""
    blamed = {*(run.base.new if run.base else ()), *changed_tests(runs, run.failed_tests)}
    return [failure for failure in run.failures if failure.id in blamed]


async def _failing_alone(runs: ProofRuns, failures: list[TestFailure]) -> tuple[TestFailure, ...]:
    """Return the failures, without any that passed when run alone, if one of them never did."""
    chosen = few_of([failure.id for failure in failures])
    if not (chosen and runs.change.merged.commands.can_choose_tests):
        return ()
    alone = with_only(runs.change.merged, chosen)
    repeats = await runs.afresh([alone] * _CONFIRMING_RUNS, "confirming the failures")
    if not set(chosen).intersection(*(run.failed_tests for run in repeats)):
        return ()
    passed = {test for run in repeats for test in run.passed_tests}
    return tuple(failure for failure in failures if failure.id not in passed)


async def _judge_by_a_second_run(runs: ProofRuns, first: TestRun) -> SuiteResult:
    """Run all tests again, without the measuring, and blame the change for what fails twice."""
    change = runs.change
    plain = with_only(change.merged, ())
    second = first
    if first.code is not None:  # Tests that ran out of time would only do so again.
        [second] = await runs.afresh([plain], "running the tests again")
    if second.status == "not run":
        return SuiteResult("unknown", first, f"the tests failed, and then {second.detail}")
    second = replace(await runs.compared(plain, second), lint=first.lint)
    blamed = _blamed(runs, second)
    twice = tuple(failure for failure in blamed if failure.id in first.failed_tests)
    if twice:
        return SuiteResult("failing", second, failures=twice)
    flaky = tuple(failure.id for failure in (*_blamed(runs, first), *blamed))
    if second.status == "passed" and not first.failures:
        # Either the measuring was to blame, or the tests fail at times for a reason with no name.
        repeats = await runs.afresh([plain] * _PASSES_AFTER_A_FAILURE, "running the tests again")
        if any(run.status != "passed" for run in repeats):
            return SuiteResult("unknown", second, "the tests both passed and failed with it")
    if second.status == "passed" or (second.names_every_failure and second.base):
        return SuiteResult("passing", second, flaky_tests=flaky)
    on_base = await runs.whole(change.base, "running the tests without it")
    if on_base.status == "passed":
        reason = f"the tests pass without it, and fail with it: {second.detail}"
        return SuiteResult("failing", second, reason, failures=second.failures)
    reason = f"the tests do not pass on {change.base_name} either: {on_base.detail}"
    return SuiteResult("unknown", second, reason)
