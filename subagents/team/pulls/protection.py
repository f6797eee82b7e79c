"""What a branch's protection still holds against a pull request that someone has approved."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from subagents.base.text import count, shorten
from subagents.forges.facts import CommitCheck, MergeState, Protection, ReviewVerdict


@dataclass(frozen=True)
class Obstacle:
    # It is `approved` if all that could be read allows the merge, and a rule could not be read.
    stage: Literal["review", "checks", "behind", "approved"]
    reason: str
    # Whether the forge only needs a moment to decide.
    is_momentary: bool = False


def obstacle_to(
    protection: Protection,
    merge_state: MergeState,
    review_verdicts: Sequence[ReviewVerdict],
    checks: Sequence[CommitCheck],
) -> Obstacle | None:
    """Return the first thing in the way of the merge, or None if it is known to be allowed."""
    approvals = [one for one in review_verdicts if one.stance == "approves" and one.is_official]
    current = [one for one in approvals if not one.is_stale]
    counted = current if protection.counts_stale_approvals is False else approvals
    if len(counted) < protection.approvals:
        required = count(protection.approvals, "required approval")
        reason = f"has {len(counted)} of {required}"
        if len(counted) < len(approvals):
            reason += " since its last push"
        return Obstacle("review", reason)

    unmet = _unmet_checks(protection, checks)
    if unmet:
        return Obstacle("checks", f"requires {shorten(', '.join(unmet), 80)}")
    if merge_state == "undecided":
        return Obstacle("checks", "the forge has yet to allow the merge", is_momentary=True)
    if merge_state == "blocked":
        return Obstacle("review", "its branch's protection still blocks the merge")
    if merge_state == "behind" and protection.allows_behind is False:
        return Obstacle("behind", "it is behind its base")

    if protection.counts_stale_approvals is None and len(current) < protection.approvals:
        return Obstacle("approved", "approvals from before its last push may not count")
    if merge_state == "behind" and protection.allows_behind is None:
        return Obstacle("approved", "it is behind its base, which may block the merge")
    return None


def _unmet_checks(protection: Protection, checks: Sequence[CommitCheck]) -> list[str]:
    """Return the required checks that have not passed. A skipped one does not block a merge."""
    if any(check.hides_jobs for check in checks):
        return []  # The forge's own verdict has to do.
    unmet = []
    for name, pattern in protection.checks.items():
        states = {check.state for check in checks if re.fullmatch(pattern, check.name)}
        if not states or not states <= {"passing", None}:
            unmet.append(name)
    return unmet
