"""What an errand reads in the terminal, running it, and saying what it read."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Protocol, TypeVar

import typer

from bot.phrases.unread import not_read, price_of
from bot.terminal.console.output import as_text
from bot.terminal.console.session import in_context, show
from subagents.base.errors import UsageError
from subagents.base.text import readable
from subagents.errands import Errand
from subagents.inputs.material import MAX_BYTES, Material, check_size, from_bytes
from subagents.runner.sizing import Unread

FileArgument = Annotated[
    str | None, typer.Argument(help="Text, a log or a screenshot. Leave out for standard input.")
]
RepoOption = Annotated[str | None, typer.Option("--repo", help="Read only this repository.")]
BranchOption = Annotated[
    str | None, typer.Option("--branch", help="Read the code at this branch, tag or commit.")
]
ThoroughFlag = Annotated[
    bool, typer.Option("--thorough", help="Also read what the one-cent budget leaves out.")
]


def read_input(file: str | None) -> Material:
    """Read a file, or standard input if `file` is None or `-`."""
    # One byte over the limit is read, so that `from_bytes` can refuse what is too large.
    if file is None or file == "-":
        if sys.stdin is None or (file is None and sys.stdin.isatty()):
            raise UsageError("There is nothing to read. Name a file, or pipe text in.")
        return from_bytes("standard input", sys.stdin.buffer.read(MAX_BYTES + 1))
    name = readable(file)
    try:
        with open(file, "rb") as opened:
            check_size(name, os.fstat(opened.fileno()).st_size)
            return from_bytes(name, opened.read(MAX_BYTES + 1))
    except OSError as error:
        raise UsageError(
            f"Cannot read {name} ({error.strerror}). Name a file, or pipe text in."
        ) from None


def reading_notes(read: str, unread: Unread | None) -> list[str]:
    """Return sentences that say what was read, what was not, and the price of the rest.

    `read` is a phrase that follows the word "Read". `unread` is None if nothing was left out.
    """
    notes = [f"Read {read}."]
    if unread:
        extent = "the rest" if unread.within_reach else "more"
        offer = f" --thorough reads {extent} ({price_of(unread)})." if unread.model_calls else ""
        notes.append(not_read(unread) + offer)
    return notes


class ReadingResult(Protocol):
    """An errand's result that says what the errand read, and what it left unread."""

    @property
    def read(self) -> str: ...

    @property
    def unread(self) -> Unread | None: ...


Request = TypeVar("Request")
Result = TypeVar("Result", bound=ReadingResult)


def run_reading(
    errand: Errand[Request, Result],
    request: Request,
    render: Callable[[Result], str],
    *,
    model: str | None,
    no_cache: bool,
    as_json: bool,
) -> None:
    """Run an errand that reads text, and print its result with no escape sequence left in it."""
    outcome = in_context(
        lambda context: errand.run(replace(context, model=model, use_cache=not no_cache), request)
    )
    if not as_json:
        notes = reading_notes(outcome.result.read, outcome.result.unread)
        outcome = replace(outcome, notices=(*notes, *outcome.notices))
    show(outcome, lambda result: as_text(render(result)), as_json=as_json)
