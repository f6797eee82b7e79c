"""The run of all tests with a change, and whether the change is to blame for what fails."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from subagents.base.text import listed
from subagents.core.test_run import TestFailure, TestRun
from subagents.sandbox.causes import NOT_FOUND_CODE
from subagents.testing.choosing import few_of
from subagents.testing.proof.definitions import definition_of, is_in_file
from subagents.testing.proof.runs import ProofRuns, with_only
from subagents.testing.search_runner import FILES_THAT_RUNS_LACK

# A new failure counts once it has come back this often when run alone, and never on the base.
_CONFIRMING_RUNS = 4
_PASSES_AFTER_A_FAILURE = 2
# A test that fails two times in five passes this often in a row less than once in 3,000 tries.
_BASE_RUNS = 16
_LONGEST_LIST = 200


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
    run = await runs.whole(measured, "running all tests with it")
    if run.status == "passed":
        return SuiteResult("passing", run)
    if run.status == "not run" or run.code == NOT_FOUND_CODE:
        return SuiteResult("unknown", run, f"the tests did not run: {run.detail}")
    run = await runs.compared(measured, run)
    if run.names_every_failure and run.base and not _blamed(runs, run):
        return SuiteResult("passing", run)
    if await measured.lacks_changes_since(change.base_commit):
        return SuiteResult("unknown", run, f"the tests fail, but it changes {FILES_THAT_RUNS_LACK}")
    blamed = _blamed(runs, run)
    always_failing, flaky = await _try_alone(runs, [failure.id for failure in blamed])
    others = tuple(failure for failure in blamed if failure.id not in flaky)
    if always_failing:
        return SuiteResult("failing", run, failures=others, flaky_tests=flaky)
    unsettled = await _made_flaky(runs, flaky)
    if unsettled:
        tests = listed(unsettled, _LONGEST_LIST)
        reason = f"{tests} failed at times with it, and never in {_BASE_RUNS} runs without it"
        return SuiteResult("unknown", run, reason, flaky_tests=flaky)
    if flaky and not others and run.names_every_failure and run.base:
        return SuiteResult("passing", run, flaky_tests=flaky)
    return await _judge_by_a_second_run(runs, run, flaky)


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


async def _try_alone(runs: ProofRuns, failing: list[str]) -> tuple[list[str], tuple[str, ...]]:
    """Return the tests that always fail alone with the change, and those that are flaky."""
    change = runs.change
    chosen = few_of(failing)
    if not (chosen and change.merged.commands.can_choose_tests):
        return [], ()
    own_tests = changed_tests(runs, chosen)
    old_tests = [test for test in chosen if test not in own_tests]
    trees = [with_only(change.merged, chosen)] * _CONFIRMING_RUNS
    if old_tests:
        trees += [with_only(change.base, old_tests)] * _CONFIRMING_RUNS
    repeats = await runs.afresh(trees, "confirming the failures")
    here = repeats[:_CONFIRMING_RUNS]
    on_base = repeats[_CONFIRMING_RUNS:]

    def is_mixed(test: str, side: list[TestRun]) -> bool:
        has_failed = any(test in run.failed_tests for run in side)
        return has_failed and any(test in run.passed_tests for run in side)

    flaky = tuple(test for test in chosen if is_mixed(test, here) or is_mixed(test, on_base))
    always = (test for test in chosen if all(test in run.failed_tests for run in here))
    return [test for test in always if test not in flaky], flaky


async def _made_flaky(runs: ProofRuns, flaky: Sequence[str]) -> list[str]:
    """Return those flaky tests that the change leaves alone, and that always pass on the base."""
    own_tests = changed_tests(runs, flaky)
    steady = [test for test in flaky if test not in own_tests]
    for _ in range(_BASE_RUNS // _CONFIRMING_RUNS):
        if not steady:
            break
        trees = [with_only(runs.change.base, steady)] * _CONFIRMING_RUNS
        repeats = await runs.afresh(trees, "looking for the same flaky tests without it")
        steady = [test for test in steady if all(test in run.passed_tests for run in repeats)]
    return steady


def cause_of(run: TestRun) -> str:
    """Return the last error that a run has printed, or else how it ended."""
    errors = re.findall(r"(?m)^.*(?:Error|error)\b.*:.*$", run.output)
    return errors[-1].removeprefix("E ").strip() if errors else run.detail


async def _judge_by_a_second_run(
    runs: ProofRuns, first: TestRun, flaky: tuple[str, ...]
) -> SuiteResult:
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
    suspects = set(first.failed_tests).difference(flaky)
    twice = tuple(failure for failure in blamed if failure.id in suspects)
    if twice:
        return SuiteResult("failing", second, failures=twice)
    flaky = tuple(dict.fromkeys(failure.id for failure in (*_blamed(runs, first), *blamed)))
    if second.status == "passed" and not first.failures:
        # Either the measuring was to blame, or the tests fail at times for a reason with no name.
        repeats = await runs.afresh([plain] * _PASSES_AFTER_A_FAILURE, "running the tests again")
        if any(run.status != "passed" for run in repeats):
            return SuiteResult("unknown", second, "the tests both passed and failed with it")
    if second.status == "passed" or (second.names_every_failure and second.base):
        return SuiteResult("passing", second, flaky_tests=flaky)
    on_base = await runs.whole(change.base, "running the tests without it")
    if on_base.status == "passed":
        reason = f"the tests pass without it, and fail with it: {cause_of(second)}"
        return SuiteResult("failing", second, reason, failures=second.failures)
    reason = f"the tests do not pass on {change.base_name} either: {on_base.detail}"
    return SuiteResult("unknown", second, reason)
