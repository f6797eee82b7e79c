"""`gofer gitstatus`, which shows the status of repositories."""

from typing import Annotated

import typer

from bot.terminal.console.session import JsonFlag, in_context, show
from bot.terminal.render.status import render_status
from subagents.base.text import count
from subagents.errands.git_status import ERRAND, StatusRequest

app = typer.Typer(add_completion=False)


@app.command()
def gitstatus(
    query: Annotated[
        list[str] | None, typer.Argument(help="A name, path, glob or description.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the status of every repository, or of those that QUERY means."""
    request = StatusRequest(" ".join(query or ()), marks_conflicts=not as_json)
    outcome = in_context(lambda context: ERRAND.run(context, request))
    failed = [status for status in outcome.result.repos if status.error]
    error = None
    if len(failed) == len(outcome.result.repos):
        error = f"{count(len(failed), 'repository', 'repositories')} could not be read."
    show(outcome, render_status, as_json=as_json, error=error)
