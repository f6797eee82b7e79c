"""What the commands with `--post` share. That flag is the consent to write to the forge."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bot.terminal.console.output import print_error, print_note
from bot.terminal.console.session import in_context
from subagents.base.errors import GoferError, UsageError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.forges.pages import pull_page
from subagents.inputs.diffs.source import DiffRequest

if TYPE_CHECKING:
    from subagents.tools.forge.posting import Receipt


@dataclass(frozen=True)
class PostAttempt:
    """What came of a post: its receipt, or else the error."""

    receipt: Receipt | None = None
    notices: tuple[str, ...] = ()
    error: str | None = None


def require_postable(noun: str, request: DiffRequest) -> None:
    """Raise unless a review or a proof, as `noun` says, could be posted where a request names."""
    from subagents.tools.forge.posting import check_postable

    repo, changes = request.repo_and_changes
    page = pull_page(changes)
    if not page:
        raise UsageError("--post needs a pull request, as in --changes '#12'.")
    in_context(lambda context: check_postable(context, repo, page, f"post_{noun}"))


def post_with_consent(noun: str, post: Callable[[Context], Awaitable[Receipt]]) -> PostAttempt:
    """Post a review or a proof, as `noun` says. A failure is printed, and not raised."""

    async def run(context: Context) -> Outcome[Receipt]:
        return await run_step(replace(context, approver=_show_and_allow), f"post_{noun}", post)

    try:
        outcome = in_context(run)
    except GoferError as failure:
        error = f"The {noun} was not posted. {failure}"
        print_error(error)
        return PostAttempt(error=error)
    return PostAttempt(outcome.result, outcome.notices)


async def _show_and_allow(request: ApprovalRequest) -> Verdict:
    print_note(f"{request.summary}:\n\n{request.detail}\n")
    return Verdict("allowed", request.caller)
