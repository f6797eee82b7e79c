"""`gofer review`, which reviews changes and can post the findings."""

from dataclasses import replace
from typing import Annotated

import typer

from bot.terminal.console.diffs import (
    ChangesOption,
    FileOption,
    RepoArgument,
    fields_from_file,
    run_on_diff,
)
from bot.terminal.console.output import print_note
from bot.terminal.console.posting import post_with_consent, require_postable
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag, show
from bot.terminal.render.review import render_review
from subagents.errands.code_review import ERRAND, ReviewRequest

app = typer.Typer(add_completion=False)


@app.command()
def review(
    repo: RepoArgument = None,
    changes: ChangesOption = None,
    file: FileOption = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Make one call, for under a cent.")
    ] = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Also read what GOFER_REVIEW_BUDGET leaves out.")
    ] = False,
    post: Annotated[
        bool, typer.Option("--post", help="Post the new findings on the pull request.")
    ] = False,
    prove: Annotated[
        bool, typer.Option("--prove", help="Have a test written for each finding, and run it.")
    ] = False,
    model: ModelOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Review what is staged, or else the working tree."""
    request = ReviewRequest(
        repo=repo,
        changes=changes,
        quick=quick,
        thorough=thorough,
        prove=prove,
        **fields_from_file(file),
    )
    if post:
        _review_and_post(request, model, no_cache, as_json)
    else:
        show(run_on_diff(ERRAND, request, model, no_cache), render_review, as_json=as_json)


def _review_and_post(
    request: ReviewRequest, model: str | None, no_cache: bool, as_json: bool
) -> None:
    """Review a pull request and post the findings. The review is shown even if that fails."""
    from subagents.tools.forge import reviews

    require_postable("review", request)
    outcome = run_on_diff(ERRAND, request, model, no_cache)
    posted = post_with_consent(
        "review", lambda context: reviews.post_review(context, reviews.review_draft(outcome.result))
    )
    outcome = replace(outcome, notices=outcome.notices + posted.notices)
    show(outcome, render_review, as_json=as_json, error=posted.error, posted=posted.receipt)
    print_note(str(posted.receipt))
