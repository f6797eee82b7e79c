"""The words that both front ends use for pull requests and red branches. Not yet escaped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.phrases import some
from subagents.base.text import count
from subagents.forges.breakage import Breakage
from subagents.forges.facts import Landing

if TYPE_CHECKING:
    from subagents.team.pulls.inbox import Inbox, Waiting

_STAGES = {
    "draft": "draft",
    "red": "checks failed",
    "conflict": "in conflict",
    "sent_back": "changes requested",
    "checks": "waits for checks",
    "merge": "ready to merge",
}


def headline(inbox: Inbox, you: str = "you") -> str:
    yours, team = len(inbox.under("yours")), len(inbox.under("team"))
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
    return "Review" if pull.asks_you else "Merge" if pull.stage == "merge" else "Fix"


def facts(pull: Waiting) -> list[str]:
    asked = (
        f"waits for {some(list(pull.reviewers))}" if pull.reviewers else "nobody is asked to review"
    )
    size = pull.size
    return [
        _STAGES.get(pull.stage, asked),
        *(["in conflict"] if pull.conflicts and pull.stage != "conflict" else []),
        f"by {pull.author}",
        *([f"+{size.additions:,} −{size.deletions:,}"] if size else []),
    ]


def folded(inbox: Inbox) -> dict[str, list[Waiting]]:
    drafts, bots = inbox.under("drafts"), inbox.under("bots")
    groups = {count(len(drafts), "draft"): drafts, f"{len(bots):,} by bots": bots}
    return {title: pulls for title, pulls in groups.items() if pulls}


def blame(breakage: Breakage, likely: Landing | None) -> tuple[str, Landing, str]:
    """A heading, the commit to name under it, and how sure that is."""
    number, green = len(breakage.suspects), breakage.last_green
    if breakage.is_proven:
        return "The commit", breakage.first_red, "Running the tests proved it."
    if green is None:
        basis = "No green commit is within reach, so the cause may be older."
    elif number == 1:
        basis = f"Its parent {green[:7]} was green."
    else:
        pick = "The model's pick" if likely else "The cause is one"
        basis = f"{pick} of {number} commits since {green[:7]}, the last green one."
    return "Likely commit" if likely else "First red commit", likely or breakage.first_red, basis
