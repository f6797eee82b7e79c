"""Finds what a branch's protection still holds against an approved pull request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from subagents.base.text import count, shorten
from subagents.forges.facts import CommitCheck, MergeState, Protection, ReviewVerdict

_LONGEST_CHECK_LIST = 80


@dataclass(frozen=True)
class MergeObstacle:
    """What keeps a pull request from being merged, and the stage that this puts it in."""

    # This is `approved` if a rule could not be read, and all the others allow the merge.
    stage: Literal["review", "checks", "behind", "approved"]
    reason: str
    # Whether the forge only needs a moment to decide.
    is_momentary: bool = False


def obstacle_to(
    protection: Protection,
    merge_state: MergeState,
    review_verdicts: Sequence[ReviewVerdict],
    checks: Sequence[CommitCheck],
) -> MergeObstacle | None:
    """Return the first thing in the way of the merge, or None if it is known to be allowed.

    A rule of `protection` that is None could not be read. Where such a rule might block the merge,
    the obstacle has the stage "approved".
    """
    if protection.is_overridable and merge_state == "allowed":
        return None
    approvals = [
        verdict
        for verdict in review_verdicts
        if verdict.stance == "approves" and verdict.is_official
    ]
    current = [verdict for verdict in approvals if not verdict.is_stale]
    counted = current if protection.counts_stale_approvals is False else approvals
    if len(counted) < protection.approvals:
        required = count(protection.approvals, "required approval")
        reason = f"has {len(counted)} of {required}"
        if len(counted) < len(approvals):
            reason += " since its last push"
        return MergeObstacle("review", reason)

    unmet = _unmet_checks(protection, checks)
    if unmet:
        return MergeObstacle("checks", f"requires {shorten(', '.join(unmet), _LONGEST_CHECK_LIST)}")
    if merge_state == "undecided":
        return MergeObstacle("checks", "the forge has yet to allow the merge", is_momentary=True)
    if merge_state == "blocked":
        return MergeObstacle("review", "its branch's protection still blocks the merge")
    if merge_state == "behind" and protection.allows_behind is False:
        return MergeObstacle("behind", "it is behind its base")

    if protection.counts_stale_approvals is None and len(current) < protection.approvals:
        return MergeObstacle("approved", "approvals from before its last push may not count")
    if merge_state == "behind" and protection.allows_behind is None:
        return MergeObstacle("approved", "it is behind its base, which may block the merge")
    return None


def _unmet_checks(protection: Protection, checks: Sequence[CommitCheck]) -> list[str]:
    """Return the required checks that have not passed. A skipped one does not block a merge."""
    if any(check.hides_jobs for check in checks):
        return []  # The jobs' names are unknown, so the forge's own verdict has to do.
    unmet = []
    for name, pattern in protection.checks.items():
        states = {check.state for check in checks if re.fullmatch(pattern, check.name)}
        is_met = states and states <= {"passing", None}
        if not is_met:
            unmet.append(name)
    return unmet
