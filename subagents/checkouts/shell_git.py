"""The code that follows what git commands in the shell have done to Gofer's own checkout.

Without it, the files of another branch would count as edits, and a patch would revert the branch
that the shell has left.
"""

from contextlib import suppress
from dataclasses import dataclass

from subagents.base.errors import GitError
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.topic import WorkState
from subagents.git.attributes import remove_from_index, staged_changes
from subagents.git.checkout import Checkout
from subagents.git.divergence import resolve_commits
from subagents.git.ignored_files import ignored_among
from subagents.git.queries import independent_commits, is_ancestor, list_commits, require_merge_base
from subagents.git.raw_diff import ABSENT

# This many of the shell's newest commits are searched for those that the remote has too.
_RECENT_COMMITS = 200


@dataclass(frozen=True)
class _ShellPosition:
    """Where git in the shell has moved the checkout."""

    is_on_topic_branch: bool
    # These are the newest commits of its history that the remote has too.
    remote_commits: list[str]


async def follow_shell(work: OwnCheckout, tree: str) -> bool:
    """Update the topic for any merge or change of branch that was made in the shell.

    `tree` is the snapshot from before the command. If the command has left a branch whose work
    would be lost, put the files back as they are in `tree`, and return False. Otherwise return
    True.
    """
    topic = work.topic
    git = work.git
    head = await git.commit("HEAD")
    has_work = topic.is_pushed or tree != await git.tree_of(topic.start)
    topic.is_kept |= has_work
    try:
        position = await _read_shell_position(work, head)
    except GitError:
        return True
    remote_commits = position.remote_commits
    if position.is_on_topic_branch:
        merged = [commit for commit in remote_commits if not await git.contains(head, commit)]
        await _note_merges(work, head, merged)
        await _note_untracking(work)
        return True
    if not remote_commits or remote_commits[0] in (head, topic.parents[0]):
        return True  # The shell is on a branch of another name, but builds on the same commit.
    if has_work:
        await work.snapshot()
        await work.replace_files(tree, conflicts=[])
        await work.follow_parents()
        return False
    await _restart_topic_at(work, remote_commits[0])
    return True


async def _restart_topic_at(work: OwnCheckout, commit: str) -> None:
    """Make a commit that the shell has checked out the start of the work."""
    topic = work.topic
    topic.is_kept = True
    topic.base = await _adopt_commit(work, commit)
    topic.start = commit
    await work.build_on([commit], head=commit)
    work.undo_state = WorkState(await work.git.tree_of(commit), commit, topic.parents)


async def open_shell_git(work: OwnCheckout) -> Checkout:
    """Return the checkout as the shell's `.git` has it, with that folder's filters switched off."""
    git = work.git
    shell = Checkout(name=git.name, path=work.path, timeout=git.timeout, scratch=git.scratch)
    return await shell.with_filters_checked()


async def _note_merges(work: OwnCheckout, head: str, merged: list[str]) -> None:
    """Add the commits that the shell has `merged` into `head` to the topic's parents."""
    topic = work.topic
    first_parent, *other_parents = topic.parents
    already_merged = [commit for commit in other_parents if await work.git.contains(head, commit)]
    parents = [first_parent, *already_merged, *merged]
    if parents != topic.parents:
        for commit in merged:
            await _adopt_commit(work, commit)
        await work.build_on(parents)
        base = f"refs/remotes/origin/{topic.base}"
        with suppress(GitError):  # The work has no base branch.
            topic.start = await require_merge_base(work.git.git, base, *parents)


async def _note_untracking(work: OwnCheckout) -> None:
    """Follow `git rm --cached` of an ignored file, which the files alone do not show."""
    with suppress(GitError):
        shell = await open_shell_git(work)
        staged = await staged_changes(shell.git, work.topic.parents[0])
        removed = [entry.path for entry in staged if entry.mode == ABSENT]
        still_on_disk = [path for path in removed if (work.path / path).is_file()]
        ignored = await ignored_among(still_on_disk, {".": shell})
        await remove_from_index(work.git.git, ignored)


async def _adopt_commit(work: OwnCheckout, commit: str) -> str | None:
    """Hold a commit that the work now builds on, and return the remote's branch that has it.

    If no branch has it and it was only fetched, the work is marked as being from a fork.
    """
    await work.origin.hold(commit)
    branch = await work.origin.branch_holding(commit)
    work.topic.is_from_fork |= branch is None and await work.origin.is_only_fetched(commit)
    return branch


async def _read_shell_position(work: OwnCheckout, head: str) -> _ShellPosition:
    """Return where the shell's `.git` stands. `head` is where Gofer last left it."""
    git = work.git
    shell = await open_shell_git(work)
    tips = []
    for name in ("HEAD", "MERGE_HEAD"):
        tip = await shell.find_commit(name)
        if tip:
            tips.append(tip)
    has_not_moved = tips in ([], [head])
    if has_not_moved:
        return _ShellPosition(is_on_topic_branch=True, remote_commits=[])
    branch = await shell.current_branch()
    continues_head = await is_ancestor(shell.git, head, "HEAD")

    recent = await list_commits(shell.git, "--topo-order", f"-{_RECENT_COMMITS}", *tips)
    # The private git folder does not have the commits that were made in the shell.
    known = list(await resolve_commits(git, recent))
    if known and not work.source.layout.bare:
        # Drop the owner's unpushed commits, which must not be pushed: they are on no branch of the
        # remote, and the owner has them. If the owner lacks such a commit, Gofer has fetched it
        # from a fork, and it stays.
        on_no_branch = await list_commits(git.git, *known, "--not", "--remotes", head)
        unpushed = await resolve_commits(work.source, on_no_branch)
        known = [commit for commit in known if commit not in unpushed]
    newest = await independent_commits(git.git, known)
    return _ShellPosition(
        is_on_topic_branch=continues_head and branch == work.topic.branch,
        remote_commits=[commit for commit in known if commit in newest],
    )
