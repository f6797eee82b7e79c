"""`gofer usage`, which shows what model calls cost."""

import sys
from typing import Annotated

import typer

from bot.terminal.console.output import print_json, print_result
from bot.terminal.console.session import JsonFlag, ServerOption, in_context
from bot.terminal.render.usage import render_usage
from subagents.admin.accounting import usage_csv, usage_report
from subagents.base.errors import UsageError
from subagents.base.serial import to_json

app = typer.Typer(add_completion=False)


@app.command()
def usage(
    days: Annotated[int, typer.Option(help="How far back, counting today.")] = 30,
    server: ServerOption = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each call.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what model calls cost, by day, task and agent type."""
    if as_csv and as_json:
        raise UsageError("Choose one of --csv and --json.")
    if as_csv:
        table = in_context(lambda context: usage_csv(context, days, guild_id=server))
        sys.stdout.buffer.write(table.encode())
        return
    report = in_context(lambda context: usage_report(context, days, guild_id=server))
    if as_json:
        print_json(to_json(report))
    else:
        print_result(render_usage(report))
