"""`gofer prs`, which shows open pull requests."""

from typing import Annotated

import typer

from bot.terminal.console.session import JsonFlag, in_context, show
from bot.terminal.render.pulls import render_inbox

app = typer.Typer(add_completion=False)


@app.command()
def prs(
    repo: Annotated[list[str] | None, typer.Argument(help="A name, path or glob.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the open pull requests, and whose move each is."""
    from subagents.team.pulls.inbox import inbox

    outcome = in_context(lambda context: inbox(context, " ".join(repo or ()), fresh=True))
    unread = outcome.result.unread
    nothing_was_read = len(unread) == len(outcome.result.repos)
    error = unread[0].reason if nothing_was_read else None
    show(outcome, render_inbox, as_json=as_json, error=error)
