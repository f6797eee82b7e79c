"""`gofer test`, which runs a repository's tests."""

from typing import Annotated, Any

import typer

from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.output import print_error, print_json, print_output
from bot.terminal.console.searches import RunOption
from bot.terminal.console.session import JsonFlag, in_context, show
from subagents.base.errors import GoferError, UsageError
from subagents.base.serial import to_json
from subagents.core.outcome import Outcome
from subagents.core.test_run import TestRun
from subagents.engine import Context

app = typer.Typer(add_completion=False)


@app.command()
def test(
    repo: RepoArgument = None,
    rev: Annotated[
        str | None,
        typer.Option(
            "--rev", metavar="REV", help="A branch, tag, commit or #12, if not the working tree."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            "--only", metavar="ID", help="Run just this test or file. Repeat it for more."
        ),
    ] = None,
    run: RunOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run the tests in the sandbox, as every other feature does."""
    from bot.terminal.render.test_runs import render_test_report
    from subagents.testing.report import TestReport, TestRequest, run_requested_tests

    async def run_tests(context: Context) -> Outcome[TestReport]:
        request = TestRequest(repo=named_or_here(context, repo), rev=rev, run=run, only=only or ())
        return await run_requested_tests(context, request, print_output)

    try:
        outcome = in_context(run_tests)
    except GoferError as error:
        if not as_json:
            raise
        # Whoever reads the JSON finds a status, however early the run was given up.
        print_error(str(error))
        print_json(_run_as_json(TestRun("not run", str(error))) | {"error": str(error)})
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
    report = outcome.result
    failure = None if report.run.status == "passed" else str(report.run)
    if not as_json:
        show(outcome, render_test_report, as_json=False, error=failure)
        return
    document = _run_as_json(report.run)
    document |= {"repo": report.repo, "commit": report.commit, "notices": outcome.notices}
    if failure:
        document["error"] = failure
    print_json(document)
    if failure:
        raise typer.Exit(1)


def _run_as_json(run: TestRun) -> dict[str, Any]:
    return {
        "status": run.status.replace(" ", "_"),
        "detail": run.detail,
        "output": run.output,
        "counts": to_json(run.counts),
        "failures": to_json(run.failures),
        "stopped_early": run.has_stopped_early,
        "base": to_json(run.base),
        "lint": _run_as_json(run.lint) if run.lint else None,
    }
