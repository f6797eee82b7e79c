"""Finds which commits reached the default branch in a period, whatever their own dates."""

import asyncio
from datetime import datetime

from subagents.git.branch_log import SeenTip, recorded_tips, reflog_tips
from subagents.git.repository import Repository


async def landed_before(
    repository: Repository, default: str, head: str, since: datetime
) -> list[str]:
    """Return commits that hold all that the branch `default` had at `since`.

    One is the last tip that was seen before `since`. More may have landed before the next look, and
    only dates can tell what. So the other is the newest commit that is dated before `since`, in the
    history of the first tip seen afterwards, or else of `head`. Either may be missing.
    """
    observed_tips = await asyncio.to_thread(_seen_tips, repository, default)
    start = int(since.timestamp())
    last_before = next((tip for tip in reversed(observed_tips) if tip.time < start), None)
    first_after = next((tip for tip in observed_tips if tip.time >= start), None)
    tip_before = await repository.find_commit(last_before.commit) if last_before else None
    tip_after = await repository.find_commit(first_after.commit) if first_after else None
    newest = tip_after or head
    by_date = await repository.git(
        "rev-list", "-1", "--first-parent", f"--min-age={start - 1}", newest
    )
    return [commit for commit in (tip_before, by_date.text) if commit]


def _seen_tips(repository: Repository, default: str) -> list[SeenTip]:
    """Return all that Gofer and the checkout's own git have seen of the branch, oldest first."""
    tips = recorded_tips(repository.layout.git_dir)
    if default.startswith("origin/"):
        # Git logs the clone itself only under origin/HEAD.
        refs = [f"refs/remotes/{default}", "refs/remotes/origin/HEAD"]
    else:
        refs = [f"refs/heads/{default}"]
    for ref in refs:
        tips += reflog_tips(repository.original.layout, ref)
    return sorted(tips, key=lambda tip: tip.time)
