"""The words that both front ends use for pull requests and red branches. Not yet escaped."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.phrases import some
from subagents.base.text import count
from subagents.forges.breakage import Breakage
from subagents.forges.facts import BranchCommit

if TYPE_CHECKING:
    from subagents.team.pulls.inbox import Inbox, Waiting

_STAGES = {
    "draft": "draft",
    "red": "checks failed",
    "conflict": "in conflict",
    "sent_back": "changes requested",
    "held": "checks wait for approval",
    "checks": "waits for checks",
    "behind": "must be updated",
    "approved": "approved",
    "merge": "ready to merge",
}
_MOVES = {"merge": "Merge", "behind": "Update", "approved": "Check"}


def headline(inbox: Inbox, you: str = "you") -> str:
    yours = len(inbox.under("yours"))
    team = len(inbox.under("team"))
    but = " in what could be read" * bool(inbox.unread)
    if not inbox.read_at:
        return "No pull requests could be read"
    if not inbox.pulls:
        return f"No open pull requests{but}"
    if not inbox.accounts:
        return f"{team:,} wait{'s' * (team == 1)} for the team{but}"
    return f"{yours:,} wait{'s' * (yours == 1)} for {you} · {team:,} for the team{but}"


def move(pull: Waiting) -> str:
    """What the one who asks is to do about a pull request of theirs, or one that asks them."""
    if pull.asks_you:
        return "Review"
    return _MOVES.get(pull.stage, "Fix")


def facts(pull: Waiting) -> list[str]:
    asked = (
        f"waits for {some(list(pull.reviewers))}" if pull.reviewers else "nobody is asked to review"
    )
    size = pull.size
    return [
        _STAGES.get(pull.stage, asked),
        *([pull.reason] if pull.reason else []),
        *(["in conflict"] if pull.conflicts and pull.stage != "conflict" else []),
        f"by {pull.author}",
        *([f"+{size.additions:,} −{size.deletions:,}"] if size else []),
    ]


def folded(inbox: Inbox) -> dict[str, list[Waiting]]:
    drafts = inbox.under("drafts")
    bots = inbox.under("bots")
    groups = {count(len(drafts), "draft"): drafts, f"{len(bots):,} by bots": bots}
    return {title: pulls for title, pulls in groups.items() if pulls}


@dataclass(frozen=True)
class Blame:
    heading: str
    commit: BranchCommit
    # None unless there is a reason to think that this commit is the cause.
    author: str | None
    # How sure that is.
    basis: str


def blame(breakage: Breakage, likely: BranchCommit | None) -> Blame:
    first = breakage.first_red
    green = breakage.last_green
    if breakage.is_proven:
        return Blame("The commit", first, first.author, "Running the tests proved it.")
    if green is None:
        basis = "No green commit is within reach, so the cause may be older."
        if likely:
            basis = f"The model's pick. {basis}"
    elif breakage.culprit:
        basis = f"Its parent {green[:7]} was green."
    else:
        pick = "The model's pick" if likely else "The cause is one"
        basis = f"{pick} of {len(breakage.suspects)} commits since {green[:7]}, the last green one."
    if likely:
        return Blame("Likely commit", likely, likely.author, basis)
    return Blame("First red commit", first, None, basis)
