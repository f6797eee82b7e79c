"""Working out which difference someone means: what is uncommitted, a range, or a branch."""

import re

from subagents.errors import UsageError
from subagents.git.repository import Changes, Repository

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")


async def uncommitted_changes(repository: Repository) -> Changes:
    """What is staged, or else the working tree."""
    base = await repository.find_commit("HEAD") or await _empty_tree(repository)
    branch = (await repository.git("symbolic-ref", "-q", "--short", "HEAD", ok=(0, 1))).text or None
    if (await repository.git("diff-index", "--cached", "--quiet", base, "--", ok=(0, 1))).code:
        return Changes("staged", f"staged changes in {repository.name}", base, None, branch)
    return Changes("working", f"working tree of {repository.name}", base, None, branch)


async def named_changes(repository: Repository, spec: str, default: str | None = None) -> Changes:
    """A range `a..b`, a branch against the `default` branch, or one commit."""
    label = f"{spec} in {repository.name}"
    if dots := re.fullmatch(r"(.*?)\.{2,3}(.*)", spec):
        start, end = (await repository.commit(dots[1] or "HEAD"), dots[2] or "HEAD")
        head = await repository.commit(end)
        return Changes("range", label, await _fork_point(repository, start, head), head, end)
    head = await repository.commit(spec)
    named = await repository.git("rev-parse", "--symbolic-full-name", "--end-of-options", spec)
    if "refs/heads/" in named.text or "refs/remotes/" in named.text:
        default = default or await _default_branch(repository)
        base = await _fork_point(repository, await repository.commit(default), head)
        return Changes("range", f"{spec} against {default} in {repository.name}", base, head, spec)
    parent = await repository.find_commit(f"{head}^") or await _empty_tree(repository)
    return Changes("range", f"commit {label}", parent, head, None)


async def _default_branch(repository: Repository) -> str:
    for name in _DEFAULT_BRANCHES:
        if await repository.find_commit(name):
            return (await repository.git("rev-parse", "--abbrev-ref", name)).text
    raise UsageError(f"{repository.name} has no default branch to compare with. Give base..branch.")


async def _fork_point(repository: Repository, one: str, other: str) -> str:
    if base := (await repository.git("merge-base", one, other, ok=(0, 1))).text:
        return base
    raise UsageError("Those two share no history here. Check the names, or deepen the clone.")


async def _empty_tree(repository: Repository) -> str:
    return (await repository.git("hash-object", "-t", "tree", "--stdin", stdin=b"")).text
