"""The functions that work out which difference someone means.

That is what is uncommitted, a range, a branch or one commit.
"""

import re

from subagents.base.errors import UsageError
from subagents.git.divergence import resolve_commits
from subagents.git.layout import plain_head
from subagents.git.queries import empty_tree, find_merge_base, symbolic_ref_target
from subagents.git.repository import Changes, Repository

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")


async def uncommitted_changes(repository: Repository) -> Changes:
    """Return the staged changes, which fall back to the working tree if there are none."""
    name = repository.name
    layout = repository.layout
    if layout.bare:
        raise UsageError(f"{name} has no working tree. Name a branch or a range.")
    base, branch = plain_head(layout) or await _read_head(repository)
    working = Changes("working", f"working tree of {name}", base, None, branch)
    return Changes("staged", f"staged changes in {name}", base, None, branch, otherwise=working)


async def named_changes(repository: Repository, spec: str, default: str | None = None) -> Changes:
    """Return the changes that `spec` names: a range `a..b`, a branch, or one commit.

    A branch is compared with the branch `default`, or else with the repository's default branch.
    """
    spec = spec.strip().strip("\"'`")
    label = f"{spec} in {repository.name}"
    range_ends = re.fullmatch(r"(.*?)\.{2,3}(.*)", spec)
    if range_ends:
        start_name = range_ends[1] or "HEAD"
        start = await repository.commit(start_name)
        end_name = range_ends[2] or "HEAD"
        head = await repository.commit(end_name)
        base = await _fork_point(repository, start, head)
        branch = await _find_branch(repository, end_name)
        target = start_name if await _find_branch(repository, start_name) else start
        return Changes("range", label, base, head, branch, target=target)

    head = await repository.commit(spec)
    is_branch = spec not in ("HEAD", "@") and await _find_branch(repository, spec)
    if is_branch:
        default = default or await _default_branch(repository)
        base = await _fork_point(repository, await repository.commit(default), head)
        label = f"{spec} against {default} in {repository.name}"
        return Changes("range", label, base, head, spec, target=default)

    base = await _parent_or_empty_tree(repository, head)
    return Changes("range", f"commit {label}", base, head, branch=None)


async def _parent_or_empty_tree(repository: Repository, commit: str) -> str:
    """Return the commit's first parent, or the empty tree for the first commit of a history."""
    parent = await repository.find_commit(f"{commit}^")
    if parent:
        return parent
    # The oldest commit of a shallow clone names a parent that the clone does not have.
    content = await repository.git("cat-file", "commit", commit)
    header = content.text.partition("\n\n")[0]
    if "\nparent " in header:
        raise UsageError(
            f"The commit's parent is missing, because {repository.name} is a shallow clone. "
            "Run git fetch --unshallow in it."
        )
    return await empty_tree(repository.git)


async def default_tip(repository: Repository) -> str | None:
    """Return the newest commit of the default branch, or None if there is no such branch."""
    names = ("HEAD",) if repository.layout.bare else _DEFAULT_BRANCHES
    commits = await resolve_commits(repository, names)
    return next(iter(commits.values()), None)


async def _read_head(repository: Repository) -> tuple[str, str | None]:
    """Return HEAD's commit, or the empty tree before the first one, and its branch if any."""
    # One process gives both the commit and the branch, unless there is no commit yet.
    command = ("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    output = await repository.git(*command, ok=(0, 128))
    if output.code:
        base = await repository.find_commit("HEAD") or await _base_of_unborn_branch(repository)
        ref = await symbolic_ref_target(repository.git) or ""
    else:
        base, ref = output.text.split("\n")[:2]
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
    return base, branch


async def _find_branch(repository: Repository, name: str) -> str | None:
    """Return the local or remote branch that `name` means, or None if it is not a branch."""
    verify = ("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options")
    for spelling in repository.spellings_of(name):
        ref = await repository.git(*verify, spelling, ok=(0, 128))
        if not ref.code:
            branch = re.fullmatch(r"refs/(?:heads|remotes)/(.+)", ref.text)
            return branch[1] if branch else None
    return None


async def _default_branch(repository: Repository) -> str:
    """Return the name of the default branch, or raise UsageError if there is none."""
    for name in _DEFAULT_BRANCHES:
        branch = await _find_branch(repository, name)
        if branch:
            return branch
    raise UsageError(f"{repository.name} has no default branch to compare with. Give base..branch.")


async def _fork_point(repository: Repository, start: str, head: str) -> str:
    """Return the newest commit that `start` and `head` share. Raise UsageError if there is none."""
    base = await find_merge_base(repository.git, start, head)
    if base is None:
        raise UsageError(
            f"The two revisions have no commit in common in {repository.name}. Check their names. "
            "If the clone is shallow, run git fetch --unshallow in it."
        )
    return base


async def _base_of_unborn_branch(repository: Repository) -> str:
    """Return the empty tree, which a branch with no commit is compared with."""
    # A damaged branch also looks unborn, and reading the status raises GitError for that.
    await repository.status()
    return await empty_tree(repository.git)
