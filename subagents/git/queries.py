"""The git commands that several parts of Gofer run, each under one name.

Each function takes the `git` method of the repository to run in, as in
`await is_ancestor(repository.git, old, new)`.
"""

import asyncio
import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from subagents.base.errors import GitError
from subagents.git.command import Git, as_lines
from subagents.git.raw_diff import RAW, RawEntry, entries_of, objects_in


class IndexEntry(NamedTuple):
    """One file or submodule in the index."""

    mode: str
    id: str
    path: str


async def list_commits(git: Git, *arguments: str) -> list[str]:
    """Return the ids of the commits that `git rev-list` selects with these arguments."""
    output = await git("rev-list", *arguments)
    return output.text.split()


async def is_ancestor(git: Git, ancestor: str, commit: str) -> bool:
    """Return whether `ancestor` is `commit` or is in its history."""
    output = await git("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1))
    return output.code == 0


async def find_merge_base(git: Git, commit: str, *others: str) -> str | None:
    """Return the newest commit that `commit` shares with any of `others`, if there is one."""
    output = await git("merge-base", commit, *others, ok=(0, 1))
    return output.text or None


async def require_merge_base(git: Git, commit: str, *others: str) -> str:
    """Return the newest commit that `commit` shares with any of `others`, or raise GitError."""
    base = await find_merge_base(git, commit, *others)
    if base is None:
        raise GitError("the branches share no history here; if the clone is shallow, deepen it")
    return base


async def independent_commits(git: Git, commits: Collection[str]) -> list[str]:
    """Return those of the commits that are not in the history of another of them."""
    if not commits:
        return []
    output = await git("merge-base", "--independent", *commits)
    return output.text.split()


def identity_variables(name: str, email: str) -> dict[str, str]:
    """Return the variables that make someone the author and the committer of new commits."""
    return {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", name), ("EMAIL", email))
    }


def parent_options(parents: Iterable[str]) -> list[str]:
    """Return the options with which `git commit-tree` gives a commit these parents."""
    options = []
    for parent in parents:
        options += ["-p", parent]
    return options


async def create_commit(
    git: Git, tree: str, parents: Iterable[str], message: str, env: Mapping[str, str] | None = None
) -> str:
    """Write an unsigned commit of `tree`, and return its id. No ref moves."""
    options = ["--no-gpg-sign", *parent_options(parents)]
    output = await git("commit-tree", *options, tree, stdin=message.encode(), env=env)
    return output.text


async def raw_changes(git: Git, old: str, new: str) -> list[RawEntry]:
    """Return each path that differs between two trees or commits, with its modes and ids."""
    output = await git("diff-tree", *RAW, old, new, "--")
    return entries_of(output.stdout)


async def summarize_branch_diff(git: Git, base: str, head: str) -> str:
    """Return git's one line of counts for what `head` has changed since it left `base`."""
    output = await git("diff", "--shortstat", "-M", f"{base}...{head}")
    return output.text.strip()


async def has_object(git: Git, name: str) -> bool:
    """Return whether the repository has an object, named by its id or as `revision:path`."""
    output = await git("cat-file", "-e", name, ok=(0, 1, 128))
    return output.code == 0


async def read_blob(git: Git, revision: str, path: str, limit: int | None = None) -> bytes | None:
    """Return a file's content at a revision, up to `limit` bytes, or None if it is not there."""
    output = await git("cat-file", "blob", f"{revision}:{path}", ok=(0, 128), limit=limit)
    return None if output.code else output.stdout


async def read_objects(git: Git, ids: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each object by its id. Missing objects are left out."""
    output = await git("cat-file", "--batch", stdin=as_lines(ids))
    return dict(objects_in(output.stdout))


async def object_sizes(git: Git, ids: Iterable[str]) -> dict[str, int]:
    """Return the size of each object in bytes. A missing object has the size 0."""
    output = await git("cat-file", "--batch-check", stdin=as_lines(ids))
    sizes = {}
    for line in output.text.splitlines():
        # A line is `ID TYPE SIZE`, or `ID missing`.
        object_id, *details = line.split()
        sizes[object_id] = int(details[1]) if len(details) == 2 else 0
    return sizes


async def empty_tree(git: Git) -> str:
    """Return the id of the tree that has no files, which depends on the object format."""
    output = await git("hash-object", "-t", "tree", "--stdin", stdin=b"")
    return output.text


async def list_tree(git: Git, tree: str, *paths: str, recursive: bool = False) -> list[str]:
    """Return the names in a tree or commit, or only those that `paths` select."""
    options = ["-r"] if recursive else []
    output = await git("ls-tree", *options, "-z", "--name-only", tree, "--", *paths)
    return output.names


async def write_index_tree(git: Git) -> str:
    """Write what the index holds as a tree, and return the tree's id."""
    output = await git("write-tree")
    return output.text


async def tracked_paths(git: Git) -> list[str]:
    """Return the path of every file in the index."""
    output = await git("ls-files", "-z")
    return output.names


async def index_entries(git: Git, *pathspecs: str) -> list[IndexEntry]:
    """Return everything that the index holds, or only what `pathspecs` select."""
    output = await git("ls-files", "--stage", "-z", "--", *pathspecs)
    # A large index would hold up the event loop.
    return await asyncio.to_thread(_parse_index, output.names)


def _parse_index(lines: list[str]) -> list[IndexEntry]:
    entries = []
    for line in lines:
        details, _, path = line.partition("\t")
        mode, object_id, _stage = details.split()
        entries.append(IndexEntry(mode, object_id, path))
    return entries


async def status_entries(git: Git, *options: str) -> list[str]:
    """Return the entries of `git status --porcelain`: two letters, a space and a path."""
    output = await git("status", "--porcelain", "-z", "--no-renames", *options)
    return output.names


async def list_refs(git: Git, *prefixes: str, containing: str | None = None) -> dict[str, str]:
    """Return the object of each ref under `prefixes`, by the ref's full name.

    With `containing`, only refs that have that commit are listed, and none if it is unknown.
    """
    command = ["for-each-ref", "--format=%(objectname) %(refname)"]
    if containing:
        output = await git(*command, "--contains", containing, *prefixes, ok=(0, 129))
    else:
        output = await git(*command, *prefixes)
    return _parse_refs(output.stdout)


async def all_refs(git: Git) -> dict[str, str]:
    """Return the object of HEAD and then of every ref, by its full name."""
    output = await git("show-ref", "--head", ok=(0, 1))
    return _parse_refs(output.stdout)


def _parse_refs(listing: bytes) -> dict[str, str]:
    refs = {}
    for line in os.fsdecode(listing).split("\n")[:-1]:
        sha, _, ref = line.partition(" ")
        refs[ref] = sha
    return refs


async def symbolic_ref_target(git: Git, name: str = "HEAD") -> str | None:
    """Return the full name of the ref that `name` points to, or None if it is detached."""
    output = await git("symbolic-ref", "-q", name, ok=(0, 1))
    return output.text or None


async def update_refs(git: Git, commands: Collection[str]) -> None:
    """Apply commands such as `update REF SHA` and `delete REF`, either all or none."""
    if commands:
        script = "".join(f"{command}\n" for command in commands)
        await git("update-ref", "--stdin", stdin=os.fsencode(script))


async def remote_names(git: Git) -> list[str]:
    """Return the names of the repository's remotes."""
    output = await git("remote")
    return output.text.splitlines()
