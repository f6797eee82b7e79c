"""Holding the shell's git to the path rules.

Before a command, what a rule hides is taken out of the history and the index that git reads. After
it, a new file that a rule forbids is taken out of the commits and the index: no mount can keep a
new name from being made, so the command may have committed such a file.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.text import listed, one_line
from subagents.git.attributes import remove_from_index
from subagents.git.command import as_lines
from subagents.git.queries import all_refs, symbolic_ref_target, tracked_paths
from subagents.git.renames import parse_touched_files
from subagents.git.repository import Repository
from subagents.tools.shell.mounts import Mounts
from subagents.tools.view import WorkspaceView

_ONLY_ADDED = ("-z", "--no-renames", "--diff-filter=A")


@dataclass(frozen=True)
class GitBefore:
    """The refs and the tracked files of a checkout before a command."""

    # The commit of each ref, and of `HEAD`.
    refs: dict[str, str] = field(default_factory=dict)
    tracked: frozenset[str] = frozenset()


async def hide_in_histories(view: WorkspaceView, mounts: Mounts) -> list[str]:
    """Mount a filtered, read-only git folder in each checkout whose history has a hidden file.

    Returns a note for each such checkout, to explain to the agent why git fails there.
    """
    permissions = view.context.permissions
    copies: dict[str, Path | None] = {}

    async def filter_history(name: str) -> str:
        """Add a checkout to `copies` if it must be filtered, and return its note, or ""."""
        if not (permissions.may_hide_below(name) and mounts.shows_git_of(name)):
            return ""
        try:
            copy = await view.workbench.filtered_git(name, mounts.checkouts[name], permissions)
        except GitError as error:
            copies[name] = None
            return f"[No git in {one_line(name)}: what a rule hides could not be left out: {error}]"
        if copy is None:
            return ""
        copies[name] = copy
        return (
            f"[A rule hides files that git tracks in {one_line(name)}, so git can only read there: "
            "a commit would lose them. Leave committing to a person]"
        )

    at_once = view.context.settings.git_concurrency
    notes = await for_each(list(mounts.checkouts), filter_history, at_once)
    if copies:
        await asyncio.to_thread(mounts.replace_git, copies)
    return list(filter(None, notes))


async def read_git_before(view: WorkspaceView, mounts: Mounts) -> dict[str, GitBefore]:
    """Return the refs and tracked files of each of a person's checkouts, by its folder.

    The result is empty if no rule guards a path. A checkout that git cannot read is left out.
    """
    by_checkout: dict[str, GitBefore] = {}

    async def read(name: str) -> None:
        checkout = mounts.checkouts[name]
        with suppress(GitError):
            tracked = await tracked_paths(checkout.git)
            by_checkout[name] = GitBefore(await all_refs(checkout.git), frozenset(tracked))

    if view.context.permissions.guards_paths:
        await for_each(
            _persons_checkouts(view, mounts), read, view.context.settings.git_concurrency
        )
    return by_checkout


async def take_back_commits(
    view: WorkspaceView, before: Mounts, after: Mounts, git_before: dict[str, GitBefore]
) -> list[str]:
    """Take back each new commit that adds a forbidden file, and return notes for the agent.

    `before` and `after` are the walks of the workspace on either side of the command, and
    `git_before` is what `read_git_before` returned. A file is forbidden if it is new, a rule
    guards it, and no file tool wrote it.
    """
    if not view.context.permissions.guards_paths:
        return []
    is_guarded = view.context.permissions.guard("write_file")
    notes = []

    async def check(name: str) -> None:
        """Take new forbidden files out of one checkout's commits and index, and add a note."""
        if name in before.checkouts and name not in git_before:
            return  # Git could not be read before, so new commits cannot be told from old ones.
        old_git = git_before.get(name, GitBefore())
        prefix = "" if name == "." else f"{name}/"

        def is_forbidden(path: str) -> bool:
            is_old = path in old_git.tracked or prefix + path in before.stamps
            is_approved = prefix + path in view.workbench.changes.written_by_file_tools
            return not (is_old or is_approved) and is_guarded(prefix + path)

        try:
            committed = await _take_back_forbidden(after.checkouts[name], old_git, is_forbidden)
            await _unstage(after.checkouts[name], is_forbidden)
        except GitError as error:
            view.context.span.notice(f"Check {name} for a commit of a guarded file: {error}")
            return
        if committed:
            names = listed(sorted(prefix + path for path in committed), 300)
            view.context.span.notice(f"A commit was taken back, since a rule guards {names}.")
            notes.append(
                f"[Denied: a rule guards {names}, so the commit was taken back. "
                "The other changes on this branch are still staged]"
            )

    await for_each(_persons_checkouts(view, after), check, view.context.settings.git_concurrency)
    return notes


def _persons_checkouts(view: WorkspaceView, mounts: Mounts) -> list[str]:
    """Return the checkouts that are a person's, which leaves out Gofer's own.

    What is pushed from a checkout of Gofer's own is made from its files, not from its commits.
    """
    return [name for name in mounts.checkouts if not view.in_mirror(name)]


async def _take_back_forbidden(
    checkout: Repository, before: GitBefore, is_forbidden: Callable[[str], bool]
) -> set[str]:
    """Move each ref off the new commits that add forbidden files, and return those files.

    The reflog keeps the commits.
    """
    refs = await all_refs(checkout.git)
    if refs == before.refs:
        return set()
    is_detached = await symbolic_ref_target(checkout.git) is None
    # A clone or a fetch brings commits that the command did not make.
    fetched = [sha for ref, sha in refs.items() if ref.startswith("refs/remotes/")]
    known_commits = [*before.refs.values(), *fetched]
    forbidden: set[str] = set()
    for ref, sha in refs.items():
        is_local = ref.startswith(("refs/heads/", "refs/tags/")) or (ref == "HEAD" and is_detached)
        if not is_local or sha == before.refs.get(ref):
            continue
        forbidden_commits = []
        added = await _files_added_by_new_commits(checkout, sha, known_commits)
        for commit, paths in added.items():
            forbidden_paths = set(filter(is_forbidden, paths))
            if forbidden_paths:
                forbidden_commits.append(commit)
                forbidden |= forbidden_paths
        if forbidden_commits:
            await _move_back(checkout, ref, before.refs.get(ref), forbidden_commits[0])
    return forbidden


async def _files_added_by_new_commits(
    checkout: Repository, tip: str, known: list[str]
) -> dict[str, list[str]]:
    """Return the files added by each commit that `tip` has and `known` lack, oldest first."""
    revisions = as_lines([tip, *(f"^{sha}" for sha in known)])
    commits = await checkout.git(
        "rev-list", "--reverse", "--topo-order", "--ignore-missing", "--stdin", stdin=revisions
    )
    options = ("-r", "-c", "--root", "--stdin", "--name-status", *_ONLY_ADDED)
    diff = await checkout.git("diff-tree", *options, stdin=commits.stdout)
    return {
        commit: [path for path, *_ in files]
        for commit, files in parse_touched_files(diff.stdout).items()
    }


async def _move_back(checkout: Repository, ref: str, old: str | None, first_forbidden: str) -> None:
    """Point `ref` at `old` again, where it was before the command.

    `old` is None for a ref that the command made. A new branch goes to the parent of the commit
    `first_forbidden`. A new tag is deleted, as is a new branch if that commit has no parent.
    """
    if old is None and not ref.startswith("refs/tags/"):
        old = await checkout.find_commit(f"{first_forbidden}^")
    change = (ref, old) if old else ("-d", ref)
    await checkout.git("update-ref", "-m", "gofer: a rule guards a file", "--no-deref", *change)


async def _unstage(checkout: Repository, is_forbidden: Callable[[str], bool]) -> None:
    """Take the newly added files that are forbidden out of a checkout's index."""
    if await checkout.find_commit("HEAD"):
        added = await checkout.git("diff-index", "--cached", "--name-only", *_ONLY_ADDED, "HEAD")
    else:
        # With no commit yet, every file in the index is newly added.
        added = await checkout.git("ls-files", "-z")
    await remove_from_index(checkout.git, list(filter(is_forbidden, added.names)))
