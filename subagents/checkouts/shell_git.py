"""Following what git did in the shell of Gofer's own checkout.

Else the files of another branch would count as edits, and a patch would revert the one it left.
"""

from contextlib import suppress

from subagents.base.errors import GitError
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.topic import WorkState
from subagents.git.attributes import remove_from_index, staged_changes
from subagents.git.checkout import Checkout
from subagents.git.divergence import commits_called
from subagents.git.ignored_files import ignored_among
from subagents.git.queries import independent_commits, is_ancestor, list_commits, require_merge_base
from subagents.git.raw_diff import ABSENT


async def follow_shell(work: OwnCheckout, tree: str) -> bool:
    """`tree` is the snapshot from before. False if the files were put back as they were then.

    That happens when git leaves a branch that has work on it, which would else be lost.
    """
    topic = work.topic
    git = work.git
    head = await work.git.commit("HEAD")
    has_work = topic.is_pushed or tree != await git.tree_of(topic.start)
    topic.is_kept |= has_work
    try:
        is_on_branch, theirs = await _shells_commits(work, head)
    except GitError:
        return True
    if is_on_branch:
        await _note_merges(work, head, [one for one in theirs if not await git.holds(head, one)])
        await _note_untracking(work)
    elif theirs[:1] in ([], [head], topic.parents[:1]):
        pass  # Only the branch's name is another.
    elif has_work:
        await work.snapshot()
        await work.put(tree, [])
        await work.moved()
        return False
    else:
        topic.is_kept = True
        topic.base = await _adopt(work, theirs[0])
        topic.start = theirs[0]
        await work.build_on(theirs[:1], head=theirs[0])
        work.before = WorkState(await git.tree_of(topic.start), topic.start, topic.parents)
    return True


async def git_of_shell(work: OwnCheckout) -> Checkout:
    """Return the checkout as the shell's own `.git` has it, with nothing in that trusted."""
    git = work.git
    shell = Checkout(name=git.name, path=work.path, timeout=git.timeout, scratch=git.scratch)
    return await shell.surveyed()


async def _note_merges(work: OwnCheckout, head: str, merged: list[str]) -> None:
    topic = work.topic
    (first, *others) = work.topic.parents
    parents = [first, *[one for one in others if await work.git.holds(head, one)], *merged]
    if parents != topic.parents:
        for commit in merged:
            await _adopt(work, commit)
        await work.build_on(parents)
        base = f"refs/remotes/origin/{topic.base}"
        with suppress(GitError):  # The work has no base branch.
            topic.start = await require_merge_base(work.git.git, base, *parents)


async def _note_untracking(work: OwnCheckout) -> None:
    """Follow `git rm --cached` of an ignored file, which the files alone do not show."""
    with suppress(GitError):
        shell = await git_of_shell(work)
        removed = await staged_changes(shell.git, work.topic.parents[0])
        paths = [it.path for it in removed if it.mode == ABSENT and (work.path / it.path).is_file()]
        await remove_from_index(work.git.git, await ignored_among(paths, {".": shell}))


async def _adopt(work: OwnCheckout, commit: str) -> str | None:
    await work.origin.hold(commit)
    branch = await work.origin.branch_holding(commit)
    work.topic.is_from_fork |= branch is None and await work.origin.is_only_fetched(commit)
    return branch


async def _shells_commits(work: OwnCheckout, head: str) -> tuple[bool, list[str]]:
    """Whether the shell is still on the branch, and its newest commits that are the remote's."""
    git = work.git
    shell = await git_of_shell(work)
    tips = list(filter(None, [await shell.find_commit(it) for it in ("HEAD", "MERGE_HEAD")]))
    if tips in ([], [head]):
        return True, []
    branch = await shell.current_branch()
    goes_on = await is_ancestor(shell.git, head, "HEAD")
    recent = await list_commits(shell.git, "--topo-order", "-200", *tips)
    known = list(await commits_called(git, recent))
    if known and not work.source.layout.bare:  # Its owner's unpushed history must not be pushed.
        on_no_branch = await list_commits(git.git, *known, "--not", "--remotes", head)
        # The others are those of forks, which Gofer has fetched.
        unpushed = await commits_called(work.source, on_no_branch)
        known = [one for one in known if one not in unpushed]
    newest = await independent_commits(git.git, known)
    return goes_on and branch == work.topic.branch, [one for one in known if one in newest]
