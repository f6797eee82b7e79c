from typing import Annotated

import typer

from bot.terminal.output import print_json, print_result
from bot.terminal.render.trace import render_list, render_trace
from bot.terminal.session import JsonFlag, in_context
from subagents.monitoring.past_runs import open_trace, recent_traces
from subagents.serial import to_json

app = typer.Typer(add_completion=False)


@app.command()
def trace(
    wanted: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="An id, its start, or “last”.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List recent runs, or show one's prompts, reasoning, tool calls and timings."""
    if wanted:
        found = in_context(lambda context: open_trace(context.engine, wanted))
        document, text = to_json(found), render_trace(found)
    else:
        runs = in_context(lambda context: recent_traces(context.engine))
        document, text = {"traces": to_json(runs)}, render_list(runs)
    if as_json:
        print_json(document)
    else:
        print_result(text)
