"""What an errand reads in the terminal, running it, and saying what it read."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Protocol, TypeVar

import typer

from bot.phrases.unread import not_read, price_of
from bot.terminal.console.output import print_note
from bot.terminal.console.session import in_context, show
from subagents.base.errors import UsageError
from subagents.base.text import printable, readable, strip_colours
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
    """FILE, or standard input when it is left out or `-`."""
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
    notes = [f"Read {read}."]
    if unread:
        extent = "the rest" if unread.within_reach else "more"
        offer = f" --thorough reads {extent} ({price_of(unread)})." if unread.model_calls else ""
        notes.append(not_read(unread) + offer)
    return notes


def note_reading(read: str, unread: Unread | None) -> None:
    """Say on standard error what was read, what was not, and the price of the rest."""
    for note in reading_notes(read, unread):
        print_note(note)


class Reading(Protocol):
    @property
    def read(self) -> str: ...

    @property
    def unread(self) -> Unread | None: ...


Request = TypeVar("Request")
Result = TypeVar("Result", bound=Reading)


def run_reading(
    errand: Errand[Request, Result],
    request: Request,
    render: Callable[[Result], str],
    *,
    model: str | None,
    no_cache: bool,
    as_json: bool,
) -> None:
    """Whatever `render` gives is printed with no escape sequence left in it."""
    outcome = in_context(
        lambda context: errand.run(replace(context, model=model, use_cache=not no_cache), request)
    )
    if not as_json:
        notes = reading_notes(outcome.result.read, outcome.result.unread)
        outcome = replace(outcome, notices=(*notes, *outcome.notices))
    show(
        outcome,
        lambda result: printable(strip_colours(render(result).replace("\r\n", "\n"))),
        as_json=as_json,
    )
