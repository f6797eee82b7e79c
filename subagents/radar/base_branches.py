"""Branches other than the default one that work is cut from, such as `develop`."""

from collections.abc import Sequence

from subagents.git.divergence import BranchHistory, read_branch_history
from subagents.git.repository import Repository
from subagents.git.squashes import Fingerprints, landed_tips
from subagents.radar.results import Line


async def landed_on_base_branches(
    repository: Repository, history: BranchHistory, lines: Sequence[Line]
) -> set[str]:
    """Return the tips that were cut from a base branch, and then squashed or rebased into it."""
    base_tips = {line.tip for line in lines if line.is_base_branch}
    other_tips = {line.tip for line in lines} - base_tips
    landed: set[str] = set()
    for base_tip in base_tips:
        commits = set(history.branches[base_tip].own)
        tips = [
            tip
            for tip in sorted(other_tips)
            if tip not in commits and not commits.isdisjoint(history.branches[tip].own)
        ]
        if tips:
            since_base = await read_branch_history(repository, base_tip, tips)
            landed.update(await landed_tips(repository, since_base, Fingerprints()))
    return landed
