"""The work that has landed on a base branch, such as `develop`, and not on the default one."""

from collections.abc import Sequence

from subagents.git.divergence import BranchHistory, read_branch_history
from subagents.git.repository import Repository
from subagents.git.squashes import Fingerprints, landed_tips
from subagents.radar.results import WorkLine


async def landed_on_base_branches(
    repository: Repository, history: BranchHistory, lines: Sequence[WorkLine]
) -> set[str]:
    """Return the tips that were cut from a base branch, and then squashed or rebased into it."""
    base_tips = {line.tip for line in lines if line.is_base_branch}
    other_tips = {line.tip for line in lines} - base_tips
    landed: set[str] = set()
    for base_tip in base_tips:
        base_commits = set(history.branches[base_tip].own)
        cut_from_base = [
            tip
            for tip in sorted(other_tips)
            if tip not in base_commits and not base_commits.isdisjoint(history.branches[tip].own)
        ]
        if cut_from_base:
            since_base = await read_branch_history(repository, base_tip, cut_from_base)
            landed.update(await landed_tips(repository, since_base, Fingerprints()))
    return landed
