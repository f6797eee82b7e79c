"""Working out which difference someone means: what is uncommitted, a range, or a branch."""

import re

from subagents.base.errors import UsageError
from subagents.git.divergence import commits_called
from subagents.git.layout import plain_head
from subagents.git.repository import Changes, Repository

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")


async def uncommitted_changes(repository: Repository) -> Changes:
    """What is staged, and otherwise the working tree."""
    name = repository.name
    layout = repository.layout
    if layout.bare:
        raise UsageError(f"{name} has no working tree. Name a branch or a range.")
    base, branch = plain_head(layout) or await _head(repository)
    working = Changes("working", f"working tree of {name}", base, None, branch)
    return Changes("staged", f"staged changes in {name}", base, None, branch, otherwise=working)


async def named_changes(repository: Repository, spec: str, default: str | None = None) -> Changes:
    """A range `a..b`, a branch against the `default` branch, or one commit."""
    spec = spec.strip().strip("\"'`")
    label = f"{spec} in {repository.name}"
    dots = re.fullmatch(r"(.*?)\.{2,3}(.*)", spec)
    if dots:
        start = await repository.commit(dots[1] or "HEAD")
        end = dots[2] or "HEAD"
        head = await repository.commit(end)
        base = await _fork_point(repository, start, head)
        return Changes("range", label, base, head, await _branch_called(repository, end))
    head = await repository.commit(spec)
    if spec not in ("HEAD", "@") and await _branch_called(repository, spec):
        default = default or await _default_branch(repository)
        base = await _fork_point(repository, await repository.commit(default), head)
        return Changes("range", f"{spec} against {default} in {repository.name}", base, head, spec)
    parent = await repository.find_commit(f"{head}^")
    # The oldest commit of a shallow clone has a parent, but not here.
    header = "" if parent else (await repository.git("cat-file", "commit", head)).text
    if "\nparent " in header.partition("\n\n")[0]:
        raise UsageError("The parent of that commit is not in this shallow clone. Deepen it.")
    return Changes("range", f"commit {label}", parent or await _empty_tree(repository), head, None)


async def default_tip(repository: Repository) -> str | None:
    """The newest commit of the default branch, if there is one."""
    names = ("HEAD",) if repository.layout.bare else _DEFAULT_BRANCHES
    found = await commits_called(repository, names)
    return next(iter(found.values()), None)


async def _head(repository: Repository) -> tuple[str, str | None]:
    # One process gives both the commit and the branch, unless there is no commit yet.
    both = ("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    head = await repository.git(*both, ok=(0, 128))
    if head.code:
        base = await repository.find_commit("HEAD") or await _first_base(repository)
        ref = (await repository.git("symbolic-ref", "-q", "HEAD", ok=(0, 1))).text
    else:
        base, ref = head.text.split("\n")[:2]
    return base, ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None


async def _branch_called(repository: Repository, name: str) -> str | None:
    verify = ("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options")
    for spelling in repository.spellings_of(name):
        ref = await repository.git(*verify, spelling, ok=(0, 128))
        if not ref.code:
            found = re.fullmatch(r"refs/(?:heads|remotes)/(.+)", ref.text)
            return found[1] if found else None
    return None


async def _default_branch(repository: Repository) -> str:
    for name in _DEFAULT_BRANCHES:
        branch = await _branch_called(repository, name)
        if branch:
            return branch
    raise UsageError(f"{repository.name} has no default branch to compare with. Give base..branch.")


async def _fork_point(repository: Repository, one: str, other: str) -> str:
    base = (await repository.git("merge-base", one, other, ok=(0, 1))).text
    if base:
        return base
    raise UsageError("Those two share no history here. Check the names, or deepen the clone.")


async def _first_base(repository: Repository) -> str:
    await repository.status()  # A damaged branch also looks unborn; this raises for one.
    return await _empty_tree(repository)


async def _empty_tree(repository: Repository) -> str:
    return (await repository.git("hash-object", "-t", "tree", "--stdin", stdin=b"")).text
