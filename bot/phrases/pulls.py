"""The words that both front ends use for pull requests and red branches. Not yet escaped."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.phrases import short_list
from subagents.base.text import count
from subagents.forges.breakage import Breakage
from subagents.forges.facts import BranchCommit

if TYPE_CHECKING:
    from subagents.team.pulls.inbox import Inbox, InboxEntry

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
_NEXT_ACTIONS = {"merge": "Merge", "behind": "Update", "approved": "Check"}


def headline(inbox: Inbox, you: str = "you") -> str:
    """Say how many pull requests wait for the asker, who is called `you`, and for the team."""
    if not inbox.read_at:
        return "No pull requests could be read"
    caveat = " in what could be read" if inbox.unread else ""
    if not inbox.pulls:
        return f"No open pull requests{caveat}"
    for_team = len(inbox.under("team"))
    if not inbox.accounts:  # The asker has linked no forge account, so none is known as theirs.
        return f"{count(for_team, 'waits', 'wait')} for the team{caveat}"
    yours = count(len(inbox.under("yours")), "waits", "wait")
    return f"{yours} for {you} · {for_team:,} for the team{caveat}"


def next_action(pull: InboxEntry) -> str:
    """Return the verb for what the asker should do about a pull request that waits for them."""
    if pull.asks_you:
        return "Review"
    return _NEXT_ACTIONS.get(pull.stage, "Fix")


def pull_facts(pull: InboxEntry) -> list[str]:
    """Return the short facts under a pull request's title: its stage, its author and its size."""
    facts = [_stage_in_words(pull)]
    if pull.reason:
        facts.append(pull.reason)
    if pull.conflicts and pull.stage != "conflict":
        facts.append("in conflict")
    facts.append(f"by {pull.author}")
    if pull.size:
        facts.append(f"+{pull.size.additions:,} −{pull.size.deletions:,}")
    return facts


def _stage_in_words(pull: InboxEntry) -> str:
    if pull.stage in _STAGES:
        return _STAGES[pull.stage]
    if pull.reviewers:
        return f"waits for {short_list(list(pull.reviewers))}"
    return "nobody is asked to review"


def folded_groups(inbox: Inbox) -> dict[str, list[InboxEntry]]:
    """Return drafts and bots' pull requests by title. Each group gets only one line."""
    drafts = inbox.under("drafts")
    bots = inbox.under("bots")
    groups = {count(len(drafts), "draft"): drafts, f"{len(bots):,} by bots": bots}
    return {title: pulls for title, pulls in groups.items() if pulls}


@dataclass(frozen=True)
class Blame:
    """The commit that a reply names for a red branch, and how sure that is."""

    heading: str
    commit: BranchCommit
    # The author is None unless there is a reason to think that this commit is the cause.
    author: str | None
    # A sentence that gives the evidence.
    basis: str


def blame(breakage: Breakage, likely: BranchCommit | None) -> Blame:
    """Choose the commit to name for a red branch. `likely` is the model's pick, if any."""
    first_red = breakage.first_red
    last_green = breakage.last_green
    if breakage.is_proven:
        return Blame("The commit", first_red, first_red.author, "Running the tests proved it.")
    if last_green is None:
        basis = "No green commit is within reach, so the cause may be older."
        if likely:
            basis = f"The model's pick. {basis}"
    elif breakage.culprit:
        basis = f"Its parent {last_green[:7]} was green."
    else:
        pick = "The model's pick" if likely else "The cause is one"
        suspects = len(breakage.suspects)
        basis = f"{pick} of {suspects} commits since {last_green[:7]}, the last green one."
    if likely:
        return Blame("Likely commit", likely, likely.author, basis)
    return Blame("First red commit", first_red, None, basis)
