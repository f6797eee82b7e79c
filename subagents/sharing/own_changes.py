"""The asker's own shared changes, as the subject of a commit message or a review."""

from dataclasses import replace

from subagents.context import Context
from subagents.git.branches import Branches
from subagents.git.changes import named_changes
from subagents.git.repository import Changes, Repository
from subagents.mirrors.links import links_for
from subagents.sharing.snapshots import Snapshot, fresh_snapshots


async def shared_changes(
    context: Context, repository: Repository, branches: Branches
) -> Changes | None:
    """Staged changes, else uncommitted ones, else unpushed commits. None if they share none."""
    snapshots = await fresh_snapshots(repository, context.settings)
    links = await links_for(context)
    for one in snapshots:
        is_theirs = links.user_of(one.name, one.email) == context.caller.user_id
        if not is_theirs or not one.files or _was_pushed_since(one, branches):
            continue
        source = f"{repository.name}, shared from {one.machine} at {one.taken_at:%d %b %H:%M} UTC"
        if one.left_out and context.current:
            context.span.notice(f"The snapshot leaves out {one.left_out:,} of the changed files.")
        if one.has_staged:
            return Changes(
                "staged", f"your staged changes in {source}", one.head, one.index, one.branch
            )
        if one.has_unstaged:
            return Changes(
                "working", f"your working tree of {source}", one.head, one.sha, one.branch
            )
        changes = await named_changes(repository, f"{branches.head}..{one.head}")
        label = f"your commits against {branches.default} in {source}"
        return replace(changes, label=label, branch=one.branch)
    return None


def _was_pushed_since(snapshot: Snapshot, branches: Branches) -> bool:
    """Whether its owner has moved the branch on, so that the snapshot is the older news."""
    return any(
        (branch.name, branch.email) == (snapshot.branch, snapshot.email)
        and branch.updated > snapshot.taken_at.timestamp()
        for branch in branches.active
    )
