from functools import partial
from typing import Annotated

import typer

from bot.terminal.console.session import JsonFlag, in_context, show
from bot.terminal.render.radar import render_radar

app = typer.Typer(add_completion=False)


@app.command()
def radar(
    query: Annotated[
        list[str] | None, typer.Argument(help="A name, path, glob or description.")
    ] = None,
    overlaps: Annotated[
        bool, typer.Option("--overlaps", help="Also list work that touches a file and merges.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show which branches and shared work will not merge, before anyone tries."""
    from subagents.team.radar import report

    outcome = in_context(lambda context: report.radar(context, " ".join(query or ())))
    error = None if outcome.result.repos else "No repository could be read."
    show(outcome, partial(render_radar, with_clean=overlaps), as_json=as_json, error=error)
