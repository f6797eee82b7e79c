"""What `commit-msg` and `review` share: their options, and what they say beside the result."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from bot.terminal.console.inputs import read_input, reading_notes
from bot.terminal.console.output import print_note
from bot.terminal.console.session import in_context
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.errands import Errand
from subagents.forges.pages import pull_page
from subagents.git.layout import checkout_around
from subagents.inputs.diffs.given import diff_request_fields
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


def fields_from_file(file: str | None) -> dict[str, Any]:
    """Return the fields of a `DiffRequest` that reads `--file`, or none without that option."""
    return {} if file is None else diff_request_fields([read_input(file)])


def run_on_diff(
    errand: Errand[Request, Result], request: Request, model: str | None, no_cache: bool
) -> Outcome[Result]:
    """Run an errand on a diff, and say on standard error what it read and any warning."""

    async def run(context: Context) -> Outcome[Result]:
        context = replace(context, model=model, use_cache=not no_cache)
        return await errand.run(context, default_to_here(context, request))

    outcome = in_context(run)
    for note in reading_notes(outcome.result.read, outcome.result.unread):
        print_note(note)
    for warning in outcome.result.warnings:
        print_note(f"gofer: warning: {warning}")
    return outcome


def named_or_here(context: Context, repo: str | None) -> str | None:
    """Return `repo`, or for no name or `.` the name of the current folder's repository.

    If the current folder is in none of the scope's repositories, `repo` is returned as it is.
    """
    if repo not in (None, ".", "./"):
        return repo
    root = checkout_around(Path.cwd())
    return next(
        (repository.name for repository in context.scope.repositories if repository.path == root),
        repo,
    )


def default_to_here(context: Context, request: Request) -> Request:
    """Point a request at the current folder's repository, unless it names one or a pull request."""
    repo, changes = request.repo_and_changes
    if pull_page(changes):
        return request
    name = named_or_here(context, repo)
    return request if name == repo else replace(request, repo=name, changes=changes)
