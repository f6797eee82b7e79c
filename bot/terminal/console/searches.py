"""What the commands that run tests share: their options, and a search's progress."""

from dataclasses import replace
from typing import Annotated

import typer

from bot.terminal.console.output import print_note
from subagents.base.text import one_line
from subagents.core.events import Event, SearchAdvanced
from subagents.engine import Context

RunOption = Annotated[
    str | None,
    typer.Option("--run", metavar="COMMAND", help="The test command, if not that of gofer.toml."),
]
RerunFlag = Annotated[
    bool, typer.Option("--no-cache", help="Run the tests again, ignoring cached results.")
]


def with_search_progress(context: Context, no_cache: bool) -> Context:
    """Return a context that prints each step of a search by test runs."""

    def print_step(event: Event) -> None:
        if isinstance(event, SearchAdvanced):
            print_note(one_line(str(event)))

    return replace(context.listening(print_step), use_cache=not no_cache)
