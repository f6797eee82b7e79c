"""Decides which changes someone means on a mirror, where nothing is ever uncommitted."""

import re
from collections.abc import Sequence
from dataclasses import replace

from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.engine import Context
from subagents.git.authors import read_authors
from subagents.git.branches import Branch, Branches
from subagents.git.changes import named_changes
from subagents.git.repository import Changes, Repository
from subagents.git.snapshots import Snapshot, fresh_snapshots
from subagents.mirrors.links import read_caller_links
from subagents.mirrors.mirror import Mirror

# Two branches pushed this close together are both "the latest".
_TOO_CLOSE_SECONDS = 600
_MOST_OFFERED = 20


async def mirror_changes(context: Context, mirror: Mirror, spec: str | None) -> Changes:
    """Return the changes that `spec` names.

    Without a `spec` they are the caller's shared snapshot, or else the caller's latest branch.
    """
    branches = await context.engine.branches.read(mirror)
    if branches.default is None:
        raise UsageError(f"{mirror.name} has no commits yet. Push some first.")
    if not spec or not spec.strip():
        shared = await shared_changes(context, mirror, branches)
        if shared:
            return shared
        spec = (await _latest_branch(context, mirror, branches)).name
    elif not any(branch.name.startswith("origin/") for branch in branches.active):
        # A mirror's branches are the remote's own, which a laptop calls `origin/…`.
        spec = re.sub(r"(^|\.\.)origin/", r"\1", spec.strip())
    return await named_changes(mirror, spec, branches.default)


async def _latest_branch(context: Context, mirror: Mirror, branches: Branches) -> Branch:
    """Return the active branch that ends in the caller's latest commit, or raise UnclearBranch."""
    links = await read_caller_links(context)
    caller = context.caller
    active = [branch for branch in branches.active if branch.base]
    if not links.identities_of(caller.user_id):
        fix = "/link tells me" if caller.channel_id else "set git's user.email"
        raise UnclearBranch(f"I don't know which commits are yours: {fix}.", mirror.name, active)
    # Someone may have linked the email that they commit with, or the one that `.mailmap` gives.
    authors = await read_authors(mirror, [branch.commit.sha for branch in active])
    callers_branches = []
    for branch in active:
        mapped_user = links.user_of(branch.commit.author, branch.email)
        signed_user = links.user_of(*authors[branch.commit.sha])
        if caller.user_id in (mapped_user, signed_user):
            callers_branches.append(branch)
    if not callers_branches:
        raise UnclearBranch(
            f"No active branch of {mirror.name} ends in your commit.", mirror.name, active
        )
    # The active branches are listed with the latest first.
    is_tie = len(callers_branches) > 1 and (
        callers_branches[0].updated - callers_branches[1].updated < _TOO_CLOSE_SECONDS
    )
    if is_tie:
        raise UnclearBranch(
            "You worked on several branches at about the same time.", mirror.name, callers_branches
        )
    return callers_branches[0]


class UnclearBranch(UsageError):
    """The error for when no branch was named, and none is plainly the caller's."""

    def __init__(self, reason: str, repository: str, branches: Sequence[Branch]) -> None:
        self.reason = reason
        self.repository = repository
        self.branches = tuple(branches[:_MOST_OFFERED])
        names = shorten(", ".join(branch.name for branch in self.branches), 300)
        choice = f"Name a branch ({names})" if names else "Name a branch or a range"
        super().__init__(f"{reason} {choice}, or give the diff as a file.")


async def shared_changes(
    context: Context, repository: Repository, branches: Branches
) -> Changes | None:
    """Return the changes in the caller's shared snapshot, or None if they share none.

    They are the staged changes, else the uncommitted ones, else the unpushed commits.
    """
    snapshots = await fresh_snapshots(repository, context.settings.snapshot_days)
    links = await read_caller_links(context)
    for snapshot in snapshots:
        is_callers = links.user_of(snapshot.name, snapshot.email) == context.caller.user_id
        if not is_callers or not snapshot.files or _was_pushed_since(snapshot, branches):
            continue
        taken_at = f"{snapshot.taken_at:%d %b %H:%M} UTC"
        source = f"{repository.name}, shared from {snapshot.machine} at {taken_at}"
        if snapshot.left_out and context.current:
            context.span.notice(
                f"The snapshot leaves out {snapshot.left_out:,} of the changed files."
            )
        if snapshot.has_staged:
            label = f"your staged changes in {source}"
            return Changes("staged", label, snapshot.head, snapshot.index, snapshot.branch)
        if snapshot.has_unstaged:
            label = f"your working tree of {source}"
            return Changes("working", label, snapshot.head, snapshot.sha, snapshot.branch)
        changes = await named_changes(repository, f"{branches.head}..{snapshot.head}")
        label = f"your commits against {branches.default} in {source}"
        return replace(changes, label=label, branch=snapshot.branch)
    return None


def _was_pushed_since(snapshot: Snapshot, branches: Branches) -> bool:
    """Return whether the snapshot's owner has pushed to its branch since it was taken."""
    return any(
        (branch.name, branch.email) == (snapshot.branch, snapshot.email)
        and branch.updated > snapshot.taken_at.timestamp()
        for branch in branches.active
    )
