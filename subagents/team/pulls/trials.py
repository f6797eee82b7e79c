"""Gets pull requests' sizes and conflicts from git, which costs no request and no wait.

GitHub would want a request for each, again whenever the base moves, and may answer that it does not
know yet.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence

from subagents.base.concurrency import together
from subagents.forges.facts import PullRequest, PullSize
from subagents.git.divergence import resolve_commits
from subagents.git.queries import summarize_branch_diff
from subagents.inputs.diffs.pull_requests import fetch_heads
from subagents.mirrors.mirror import RemoteCopy
from subagents.radar.scratch import MergeResult, TrialRepository, open_trial_repository
from subagents.radar.verdicts import VERDICT_FORMAT
from subagents.team.pulls.state import TrialMerge


async def try_merging(
    mirror: RemoteCopy,
    pulls: Sequence[PullRequest],
    known: Mapping[int, TrialMerge],
    slots: asyncio.Semaphore,
) -> dict[int, TrialMerge]:
    """Return a trial merge, by number, for each pull request that git could try.

    A `known` trial is reused if its commits have not moved. Raises GitError.
    """
    bases = await resolve_commits(
        mirror, list({mirror.remote_branches + pull.base for pull in pulls})
    )
    trials = {}
    untried = {}
    for pull in await fetch_heads(mirror, pulls):
        base = bases.get(mirror.remote_branches + pull.base)
        if not base:
            continue
        commits = (base, pull.head_sha)
        trial = known.get(pull.number)
        if trial and trial.format == VERDICT_FORMAT and trial.commits == commits:
            trials[pull.number] = trial
        else:
            untried[pull.number] = commits
    if not untried:
        return trials
    any_base = next(iter(bases.values()))  # The trial repository only needs a commit nearby.
    async with open_trial_repository(mirror, any_base, slots) as scratch:
        merges = await scratch.merge(list(untried.values()))
        tried = {}
        for number, commits in untried.items():
            merge = merges[commits]
            if isinstance(merge, MergeResult):
                tried[number] = merge
        sizes = await together(*(_size(scratch, *untried[number]) for number in tried))
    for (number, merge), size in zip(tried.items(), sizes, strict=True):
        trials[number] = TrialMerge(
            untried[number], size, conflicts=not merge.clean, format=VERDICT_FORMAT
        )
    return trials


async def _size(scratch: TrialRepository, base: str, head: str) -> PullSize:
    """Return how many files and lines `head` changes since it left `base`."""
    summary = await summarize_branch_diff(scratch.git, base, head)
    matches = (re.search(rf"(\d+) {word}", summary) for word in ("file", "insertion", "deletion"))
    return PullSize(*(int(match[1]) if match else 0 for match in matches))
