"""The checks of the index and the unpushed commits in someone's checkout, before a push."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import Denied
from subagents.base.text import one_line
from subagents.checkouts.staging import LARGEST_FILE, LeftOut
from subagents.git import lfs
from subagents.git.attributes import read_filters, staged_changes, went_through_filter
from subagents.git.command import Git
from subagents.git.ignored_files import ignored_among
from subagents.git.queries import object_sizes, status_entries
from subagents.git.raw_diff import ABSENT, REGULAR, RawEntry
from subagents.git.repository import Repository
from subagents.git.secret_files import secret_changes


@dataclass(frozen=True)
class UncommittedWork:
    """The uncommitted changes in someone's checkout, staged or not."""

    paths: set[str]
    staged: list[RawEntry]
    # These paths have not changed on disk since they were staged.
    only_staged: set[str]


async def read_uncommitted(checkout: Repository) -> UncommittedWork:
    """Return the checkout's uncommitted changes, with what its owner has staged."""
    # An entry has a letter for the index, a letter for the disk, a space and the path.
    status = await status_entries(checkout.git, "-uall")
    paths = {entry[3:] for entry in status}
    changed_on_disk = {entry[3:] for entry in status if entry[1] != " "}
    has_staged = any(entry[0] not in " ?" for entry in status)
    staged = await staged_changes(checkout.git, "HEAD") if has_staged else []
    return UncommittedWork(paths, staged, paths - changed_on_disk)


async def changed_paths(checkout: Repository) -> set[str]:
    """Return the path of each uncommitted change, whether it is staged, unstaged or untracked."""
    return {entry[3:] for entry in await status_entries(checkout.git, "-uall")}


async def former_filters(at_head: Git, folder: Path, work: UncommittedWork) -> dict[str, str]:
    """Return the filters that the changed files have in HEAD, also under a name before a move.

    Neither a move nor an edit of `.gitattributes` must be enough to push such a file unfiltered,
    as plain text. `at_head` is a git whose index holds HEAD. Git LFS does not count.
    """
    committed = await read_filters(at_head, work.paths, cached=True)
    filters = {
        path: filter_name for path, filter_name in committed.items() if filter_name != lfs.FILTER
    }
    deleted = {
        path: filter_name
        for path, filter_name in filters.items()
        if not os.path.lexists(folder / path)
    }
    # A file with the name or the content of a deleted one may be that file, moved.
    by_file_name = {os.path.basename(path): filter_name for path, filter_name in deleted.items()}
    by_content = {
        entry.old_id: deleted[entry.path] for entry in work.staged if entry.path in deleted
    }
    staged_ids = {entry.path: entry.id for entry in work.staged if entry.mode != ABSENT}
    for path in work.paths - filters.keys():
        filter_name = by_file_name.get(os.path.basename(path)) or by_content.get(
            staged_ids.get(path, "")
        )
        if filter_name:
            filters[path] = filter_name
    return filters


async def unseen_by_git(checkout: Repository, paths: Collection[str]) -> LeftOut:
    """Return those of the written `paths` whose changes git has been told not to look at."""
    present = {path for path in paths if os.path.lexists(checkout.path / path)}
    if not present:
        return {}
    assumed = present & await _assumed_unchanged(checkout)
    left_out = dict.fromkeys(assumed, "git is told to take it as unchanged")
    for path in await ignored_among(present, {".": checkout}):
        left_out[path] = "git ignores it"
    return left_out


async def _assumed_unchanged(checkout: Repository) -> set[str]:
    """Return the paths marked assume-unchanged or skip-worktree, whose edits no status shows."""
    output = await checkout.git("ls-files", "-zv")
    # The tag is `S` for skip-worktree, and in lower case for assume-unchanged.
    return {entry[2:] for entry in output.names if entry[0] == "S" or entry[0].islower()}


async def staged_with_doubtful_filter(
    at_head: Git, checkout: Repository, staged: list[RawEntry], former: Mapping[str, str]
) -> LeftOut:
    """Return the staged files that git assumes unchanged and that may have missed their filter.

    Such a file may have been edited since it was staged, so a comparison with the disk proves
    nothing. `former` are the filters that the files have in HEAD.
    """
    files = [entry for entry in staged if entry.mode in REGULAR]
    filters = await read_filters(at_head, [entry.path for entry in files])
    filters.update(former)
    filtered = [entry for entry in files if entry.path in filters]
    if not filtered:
        return {}
    assumed = await _assumed_unchanged(checkout)
    left_out = {}
    for entry in filtered:
        if entry.path not in assumed:
            continue
        filter_name = filters[entry.path]
        if not await went_through_filter(
            at_head, checkout.path, filter_name, entry, is_edited=True
        ):
            left_out[entry.path] = (
                f"it may have been staged without its filter {one_line(filter_name)}"
            )
    return left_out


async def require_fit_commits(
    at_head: Git, checkout: Repository, committed: list[RawEntry]
) -> None:
    """Raise Denied if the unpushed commits hold a file that Gofer would have left out.

    `committed` are the files that those commits change. `at_head` is a git whose index holds HEAD.
    """
    if not committed:
        return
    paths = [entry.path for entry in committed]
    filters = await read_filters(at_head, paths) | await read_filters(at_head, paths, cached=True)
    maybe_edited = set()
    if filters:
        maybe_edited = await changed_paths(checkout) | await _assumed_unchanged(checkout)
    sizes = await object_sizes(at_head, (entry.id for entry in committed))
    secret = await secret_changes(at_head, committed)
    for entry in committed:
        filter_name = filters.get(entry.path)
        if entry.path in secret:
            problem = "is a secret file"
        elif sizes[entry.id] > LARGEST_FILE:
            problem = f"is over {LARGEST_FILE // 10**6} MB"
        elif filter_name and not await went_through_filter(
            at_head, checkout.path, filter_name, entry, is_edited=entry.path in maybe_edited
        ):
            problem = f"may have been committed without its filter {one_line(filter_name)}"
        else:
            continue
        raise Denied(
            f"Nothing was pushed: {one_line(entry.path)}, in an unpushed commit of this checkout, "
            f"{problem}. Amend that commit or, if it is right, push it yourself first."
        )
