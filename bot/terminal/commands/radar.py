"""`gofer radar`, which finds branches that will not merge."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from bot.terminal.console.searches import RerunFlag, RunOption, with_search_progress
from bot.terminal.console.session import JsonFlag, in_context, show
from bot.terminal.render.radar import render_radar
from subagents.core.outcome import Outcome

app = typer.Typer(add_completion=False)


@app.command()
def radar(
    query: Annotated[
        list[str] | None, typer.Argument(help="A name, path, glob or description.")
    ] = None,
    overlaps: Annotated[
        bool, typer.Option("--overlaps", help="Also list work that touches a file and merges.")
    ] = False,
    test: Annotated[
        bool, typer.Option("--test", help="Also find clean merges that break the tests.")
    ] = False,
    run: RunOption = None,
    forks: Annotated[
        bool, typer.Option("--forks", help="Also test pull requests from forks.")
    ] = False,
    no_cache: RerunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show which branches and shared work will not merge, before anyone tries."""
    repo = " ".join(query or ())
    if test or run or forks:
        from bot.terminal.render.searches import render_tested
        from subagents.testing.breaks.report import BreaksRequest, tested_radar

        request = BreaksRequest(repo=repo, run=run, forks=forks)
        tested = in_context(
            lambda context: tested_radar(with_search_progress(context, no_cache), request)
        )
        _show_report(tested, partial(render_tested, with_clean=overlaps), as_json)
    else:
        from subagents.radar import report

        outcome = in_context(lambda context: report.radar(context, repo))
        _show_report(outcome, partial(render_radar, with_clean=overlaps), as_json)


def _show_report(outcome: Outcome[Any], render: Callable[[Any], str], as_json: bool) -> None:
    """Print a radar report. The exit code is 1 if no repository could be read."""
    error = None if outcome.result.repos else "No repository could be read."
    show(outcome, render, as_json=as_json, error=error)
