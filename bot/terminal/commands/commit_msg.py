"""`gofer commit-msg`, which writes a commit message."""

from typing import Annotated

import typer

from bot.terminal.console.diffs import (
    ChangesOption,
    FileOption,
    RepoArgument,
    fields_from_file,
    run_on_diff,
)
from bot.terminal.console.inputs import ThoroughFlag
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag, show
from subagents.errands.git_commit_msg import ERRAND, CommitRequest
from subagents.errands.git_commit_msg.conventions import CommitStyle

app = typer.Typer(add_completion=False)


@app.command()
def commit_msg(
    repo: RepoArgument = None,
    changes: ChangesOption = None,
    file: FileOption = None,
    hint: Annotated[str | None, typer.Option(help="What the diff cannot show.")] = None,
    style: Annotated[
        CommitStyle | None,
        typer.Option(help="history follows the log's own form.", case_sensitive=False),
    ] = None,
    thorough: ThoroughFlag = False,
    model: ModelOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a commit message for what is staged, or else for the working tree."""
    request = CommitRequest(
        repo=repo,
        changes=changes,
        hint=hint,
        style=style,
        thorough=thorough,
        **fields_from_file(file),
    )
    outcome = run_on_diff(ERRAND, request, model, no_cache)
    show(outcome, lambda result: result.message, as_json=as_json)
