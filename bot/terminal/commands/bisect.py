"""`gofer bisect`, which finds the commit that broke the tests."""

from typing import Annotated

import typer

from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.searches import RerunFlag, RunOption, with_search_progress
from bot.terminal.console.session import JsonFlag, in_context, show
from subagents.core.outcome import Outcome
from subagents.engine import Context

app = typer.Typer(add_completion=False)


@app.command()
def bisect(
    repo: RepoArgument = None,
    good: Annotated[
        str | None, typer.Option(metavar="REV", help="A commit that passes. Else one is found.")
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="REV", help="A commit that fails, if not the head.")
    ] = None,
    run: RunOption = None,
    no_cache: RerunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the commit that broke the tests, by running them in the sandbox."""
    from bot.terminal.render.searches import render_bisect
    from subagents.testing.bisect import report

    async def search(context: Context) -> Outcome[report.BisectReport]:
        name = named_or_here(context, repo)
        request = report.BisectRequest(repo=name, good=good, bad=bad, run=run)
        return await report.bisect(with_search_progress(context, no_cache), request)

    show(in_context(search), render_bisect, as_json=as_json)
