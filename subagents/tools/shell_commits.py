"""Keeping a new file that a rule forbids out of the commits and the index of a shell command.

No mount can keep a new name from being made, so the command may have committed such a file
before it could be taken away.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.text import listed
from subagents.git.attributes import remove_from_index
from subagents.git.command import as_lines
from subagents.git.queries import all_refs, symbolic_ref_target, tracked_paths
from subagents.git.renames import touched
from subagents.git.repository import Repository
from subagents.tools.mounts import Mounts
from subagents.tools.view import View

_ONLY_ADDED = ("-z", "--no-renames", "--diff-filter=A")


@dataclass(frozen=True)
class GitBefore:
    """What git knew of before the command."""

    # The commit of each ref, and of `HEAD`.
    refs: dict[str, str] = field(default_factory=dict)
    tracked: frozenset[str] = frozenset()


async def read_git_before(view: View, mounts: Mounts) -> dict[str, GitBefore]:
    """Return it by checkout. Where no rule guards a path, nothing is read."""
    found: dict[str, GitBefore] = {}

    async def read(name: str) -> None:
        checkout = mounts.checkouts[name]
        with suppress(GitError):
            tracked = await tracked_paths(checkout.git)
            found[name] = GitBefore(await all_refs(checkout.git), frozenset(tracked))

    if view.context.permissions.guards_paths:
        await for_each(_in_workspace(view, mounts), read, view.context.settings.git_concurrency)
    return found


async def take_back_commits(
    view: View, before: Mounts, after: Mounts, git_before: dict[str, GitBefore]
) -> list[str]:
    """Take back each new commit that adds a forbidden file. Return notes for the agent."""
    if not view.context.permissions.guards_paths:
        return []
    is_guarded = view.context.permissions.guard("write_file")
    notes = []

    async def check(name: str) -> None:
        if name in before.checkouts and name not in git_before:
            return  # Its new commits cannot be told from its old ones.
        was = git_before.get(name, GitBefore())
        prefix = "" if name == "." else f"{name}/"

        def is_forbidden(path: str) -> bool:
            is_old = path in was.tracked or prefix + path in before.stamps
            is_approved = prefix + path in view.workbench.changes.on_purpose
            return not (is_old or is_approved) and is_guarded(prefix + path)

        try:
            committed = await _take_back(after.checkouts[name], was, is_forbidden)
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

    await for_each(_in_workspace(view, after), check, view.context.settings.git_concurrency)
    return notes


def _in_workspace(view: View, mounts: Mounts) -> list[str]:
    """What is pushed from a checkout of Gofer's own is made from its files, not its commits."""
    return [name for name in mounts.checkouts if not view.in_mirror(name)]


async def _take_back(
    checkout: Repository, was: GitBefore, is_forbidden: Callable[[str], bool]
) -> set[str]:
    """Move each ref off such commits, and return the forbidden files. The reflog keeps them."""
    refs = await all_refs(checkout.git)
    if refs == was.refs:
        return set()
    is_detached = await symbolic_ref_target(checkout.git) is None
    # A clone or a fetch brings commits that the command did not make.
    fetched = [sha for ref, sha in refs.items() if ref.startswith("refs/remotes/")]
    known = [f"^{sha}" for sha in (*was.refs.values(), *fetched)]
    forbidden: set[str] = set()
    for ref, sha in refs.items():
        is_own = ref.startswith(("refs/heads/", "refs/tags/")) or (ref == "HEAD" and is_detached)
        if not is_own or sha == was.refs.get(ref):
            continue
        commits = await checkout.git(
            *("rev-list", "--reverse", "--topo-order", "--ignore-missing", "--stdin"),
            stdin=as_lines([sha, *known]),
        )
        added = await checkout.git(
            *("diff-tree", "-r", "-c", "--root", "--stdin", "--name-status", *_ONLY_ADDED),
            stdin=commits.stdout,
        )
        guilty = []
        for commit, files in touched(added.stdout).items():
            paths = {path for path, *_ in files if is_forbidden(path)}
            if paths:
                guilty.append(commit)
                forbidden |= paths
        if guilty:
            await _move_back(checkout, ref, was.refs.get(ref), guilty[0])
    return forbidden


async def _move_back(checkout: Repository, ref: str, old: str | None, first_guilty: str) -> None:
    if old is None and not ref.startswith("refs/tags/"):
        old = await checkout.find_commit(f"{first_guilty}^")
    change = (ref, old) if old else ("-d", ref)
    await checkout.git("update-ref", "-m", "gofer: a rule guards a file", "--no-deref", *change)


async def _unstage(checkout: Repository, is_forbidden: Callable[[str], bool]) -> None:
    if await checkout.find_commit("HEAD"):
        added = await checkout.git("diff-index", "--cached", "--name-only", *_ONLY_ADDED, "HEAD")
    else:
        added = await checkout.git("ls-files", "-z")
    await remove_from_index(checkout.git, list(filter(is_forbidden, added.names)))
