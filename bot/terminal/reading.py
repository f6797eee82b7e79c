"""Running an errand that reads something, and saying what it read."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from bot.terminal.inputs import reading_notes
from bot.terminal.session import in_context, show
from subagents.registry import Task
from subagents.runner.budget import Unread
from subagents.text import printable, strip_colours


class Reading(Protocol):
    @property
    def read(self) -> str: ...

    @property
    def unread(self) -> Unread | None: ...


Request = TypeVar("Request")
Result = TypeVar("Result", bound=Reading)


def run_reading(
    task: Task[Request, Result],
    request: Request,
    render: Callable[[Result], str],
    *,
    model: str | None,
    no_cache: bool,
    as_json: bool,
) -> None:
    """Whatever `render` gives is printed with no escape sequence left in it."""
    outcome = in_context(
        lambda context: task.run(replace(context, model=model, use_cache=not no_cache), request)
    )
    if not as_json:
        notes = reading_notes(outcome.result.read, outcome.result.unread)
        outcome = replace(outcome, notices=(*notes, *outcome.notices))
    show(
        outcome,
        lambda result: printable(strip_colours(render(result).replace("\r\n", "\n"))),
        as_json=as_json,
    )
