"""`gofer trace`, which lists runs and shows their traces."""

from typing import Annotated

import typer

from bot.terminal.console.output import print_json, print_result
from bot.terminal.console.session import JsonFlag, in_context
from bot.terminal.render.trace import render_list, render_trace
from subagents.base.serial import to_json
from subagents.monitoring.traces import open_trace, recent_traces

app = typer.Typer(add_completion=False)


@app.command()
def trace(
    trace_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="An id, its start, or “last”.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List recent runs, or show one's prompts, reasoning, tool calls and timings."""
    if trace_id:
        full_trace = in_context(lambda context: open_trace(context, trace_id))
        document = to_json(full_trace)
        text = render_trace(full_trace)
    else:
        runs = in_context(recent_traces)
        document = {"traces": to_json(runs)}
        text = render_list(runs)
    if as_json:
        print_json(document)
    else:
        print_result(text)
