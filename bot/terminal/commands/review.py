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
from bot.terminal.console.output import print_error, print_note
from bot.terminal.console.session import JsonFlag, ModelOption, NoCacheFlag, in_context, show
from bot.terminal.render.review import render_review
from subagents.base.errors import GoferError, UsageError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.outcome import run_step
from subagents.engine import Context
from subagents.errands.code_review import ERRAND, ReviewRequest
from subagents.forges.pages import pull_page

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
    model: ModelOption = None,
    no_cache: NoCacheFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Review what is staged, or else the working tree."""
    request = ReviewRequest(
        repo=repo, changes=changes, quick=quick, thorough=thorough, **fields_from_file(file)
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
    from subagents.tools.forge.posting import Receipt

    repo, changes = request.repo_and_changes
    page = pull_page(changes)
    if not page:
        raise UsageError("--post needs a pull request, as in --changes '#12'.")
    in_context(lambda context: reviews.check_postable(context, repo, page))
    outcome = run_on_diff(ERRAND, request, model, no_cache)
    receipt = None
    error = None

    async def post(context: Context) -> Receipt:
        draft = reviews.review_draft(outcome.result)
        return await reviews.post_review(replace(context, approver=_allow_posting), draft)

    try:
        posted = in_context(lambda context: run_step(context, reviews.TOOL, post))
        outcome = replace(outcome, notices=outcome.notices + posted.notices)
        receipt = posted.result
    except GoferError as failure:
        error = f"The review was not posted. {failure}"
        print_error(error)
    show(outcome, render_review, as_json=as_json, error=error, posted=receipt)
    print_note(str(receipt))


async def _allow_posting(request: ApprovalRequest) -> Verdict:
    """Show what will be posted, and allow it: `--post` has given the consent."""
    print_note(f"{request.summary}:\n\n{request.detail}\n")
    return Verdict("allowed", request.caller)
