"""What `commit-msg` and `review` share: their options, and what they say beside the result."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from bot.terminal.console.inputs import note_reading, read_input
from bot.terminal.console.output import print_note
from bot.terminal.console.session import in_context
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.errands import Errand
from subagents.forges.pages import pull_page
from subagents.git.layout import checkout_around
from subagents.inputs.diffs.given import given_fields
from subagents.inputs.diffs.report import DiffReport
from subagents.inputs.diffs.source import DiffRequest

Request = TypeVar("Request", bound=DiffRequest)
Result = TypeVar("Result", bound=DiffReport)

RepoArgument = Annotated[
    str | None, typer.Argument(help="A name or path. Leave out for the one that you are in.")
]
ChangesOption = Annotated[
    str | None,
    typer.Option("--changes", help="A branch, commit, range a..b or pull request #12."),
]
FileOption = Annotated[
    str | None, typer.Option("--file", help="Read this file instead; - is standard input.")
]


def given(file: str | None) -> dict[str, Any]:
    """A request's fields for `--file`."""
    return {} if file is None else given_fields([read_input(file)])


def run_on_diff(
    errand: Errand[Request, Result], request: Request, model: str | None, no_cache: bool
) -> Outcome[Result]:
    outcome = in_context(
        lambda context: errand.run(
            replace(context, model=model, use_cache=not no_cache), _from_here(context, request)
        )
    )
    note_reading(outcome.result.read, outcome.result.unread)
    for warning in outcome.result.warnings:
        print_note(f"gofer: warning: {warning}")
    return outcome


def named_or_here(context: Context, repo: str | None) -> str | None:
    """No name, or `.`, means the repository that the current folder is in, as it does for git."""
    if repo not in (None, ".", "./"):
        return repo
    root = checkout_around(Path.cwd())
    return next((one.name for one in context.scope.repositories if one.path == root), repo)


def _from_here(context: Context, request: Request) -> Request:
    repo, changes = request.repo_and_changes
    if pull_page(changes) or (here := named_or_here(context, repo)) == repo:
        return request
    return replace(request, repo=here, changes=changes)
