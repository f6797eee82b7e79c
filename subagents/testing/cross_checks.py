"""Short extra runs, which show how much the exit status of a test command means."""

from dataclasses import replace

from subagents.core.test_run import TestRun
from subagents.testing.choosing import is_choosable
from subagents.testing.run_files import WrittenTree
from subagents.testing.runners.harness import Selection
from subagents.testing.steps import StepRunner

_NO_SUCH_TEST = "gofer_no_such_test"


async def checked_past_failures(run: TestRun, steps: StepRunner, tree: WrittenTree) -> TestRun:
    """Return a whole run as stopped early, unless its named failures are all that is wrong.

    A failure can end a script, or hide that another of its steps has failed. So the command runs
    again with just one test that passes. It then has to pass, and to start no further runner.
    """
    if run.status != "failed" or not run.names_every_failure or steps.commands.report:
        return run
    passed = run.passed_tests
    passing = (test for test in run.ran_tests if test in passed and is_choosable(test))
    selection = Selection(tests=(next(passing, _NO_SUCH_TEST),))
    quiet = replace(steps, commands=replace(steps.commands, test_only=None), on_output=None)
    rest = await quiet.run_tests(tree, selection, {})
    reports = zip(rest.reports_by_runner, run.reports_by_runner, strict=False)
    has_gone_further = any(now > before for now, before in reports)
    return replace(run, has_stopped_early=rest.code != 0 or has_gone_further)


async def checked_for_a_choice(run: TestRun, steps: StepRunner, tree: WrittenTree) -> TestRun:
    """Return a pass of `test_only` with no report as not run, if any name at all would pass."""
    if run.status != "passed" or run.counts:
        return run
    quiet = replace(steps, on_output=None)
    control = await quiet.run_tests(tree, Selection(tests=(_NO_SUCH_TEST,)), {})
    if control.status != "passed":
        return run
    reason = "but it also passes for a test that does not exist. Set report beside test_only"
    return replace(run, status="not run", detail=f"{run.detail}, {reason}")
