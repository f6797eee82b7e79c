"""Pull requests' sizes and conflicts, from git: that costs no request, and is never pending."""

import asyncio
import re
from collections.abc import Mapping, Sequence

from subagents.base.concurrency import together
from subagents.forges.facts import PullRequest, Size
from subagents.git.divergence import commits_called
from subagents.git.queries import summarize_branch_diff
from subagents.inputs.diffs.pull_requests import fetch_heads
from subagents.mirrors.mirror import RemoteCopy
from subagents.radar.scratch import Merge, Scratch, open_scratch
from subagents.radar.verdicts import FORMAT
from subagents.team.pulls.state import Trial


async def try_merging(
    mirror: RemoteCopy,
    pulls: Sequence[PullRequest],
    known: Mapping[int, Trial],
    slots: asyncio.Semaphore,
) -> dict[int, Trial]:
    """By number, for those that git could try. Raises GitError."""
    bases = await commits_called(
        mirror, list({mirror.remote_branches + pull.base for pull in pulls})
    )
    pairs = {
        pull.number: (base, pull.head_sha)
        for pull in await fetch_heads(mirror, pulls)
        if (base := bases.get(mirror.remote_branches + pull.base))
    }
    known = {number: trial for number, trial in known.items() if trial.format == FORMAT}
    trials = {n: trial for n, trial in known.items() if n in pairs and trial.commits == pairs[n]}
    new = {number: pair for number, pair in pairs.items() if number not in trials}
    if not new:
        return trials
    async with open_scratch(mirror, next(iter(bases.values())), slots) as scratch:
        merges = await scratch.merge(list(new.values()))
        tried = {n: merge for n, pair in new.items() if isinstance(merge := merges[pair], Merge)}
        sizes = await together(*(_size(scratch, *new[number]) for number in tried))
    for (number, merge), size in zip(tried.items(), sizes, strict=True):
        trials[number] = Trial(new[number], size, not merge.clean, FORMAT)
    return trials


async def _size(scratch: Scratch, base: str, head: str) -> Size:
    said = await summarize_branch_diff(scratch.git, base, head)
    counts = (re.search(rf"(\d+) {word}", said) for word in ("file", "insertion", "deletion"))
    return Size(*(int(found[1]) if found else 0 for found in counts))
