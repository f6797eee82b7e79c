"""Finding a tree's submodules and Git LFS content, or why they cannot be had, before a run."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.errors import GitError, GoferError
from subagents.base.locks import locked
from subagents.base.text import listed
from subagents.checkouts.moved_files import guard_moved_files
from subagents.checkouts.private_git import PrivateGit
from subagents.core.context import BaseContext
from subagents.git import lfs
from subagents.git.filtered_history import has_hidden_path
from subagents.git.gitmodules import GITMODULES, DeclaredSubmodule, declared_submodules
from subagents.git.layout import SHALLOW_FILE
from subagents.git.queries import empty_tree
from subagents.git.raw_diff import SUBMODULE, RawEntry
from subagents.git.repository import Repository
from subagents.git.secret_files import secret_changes
from subagents.mirrors.fetched_checkout import FetchedCheckout
from subagents.secrets.redaction import is_secret_file
from subagents.testing.clone.lfs_content import find_lfs_content, lfs_pointers
from subagents.testing.clone.origins import Origin, Origins

_MOST_SUBMODULES = 200
_MOST_REASONS_SHOWN = 3
_LONGEST_PATH_LIST = 80


@dataclass(frozen=True)
class MissingPart:
    """A submodule, or a file in Git LFS, that a fresh clone would have and a run has not."""

    path: str
    # The id of the submodule's commit, or of the file's pointer.
    id: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class PlannedTree:
    """The tested tree or one of its submodules, with the LFS content that was found for it."""

    # What its paths start with in the tested tree, such as `vendor/lib/`.
    prefix: str
    git: PrivateGit
    # The id of the tree, or of the submodule's commit.
    id: str
    # This takes a path without the prefix.
    is_hidden: Callable[[str], bool]
    # Whether a submodule's history has a file that a rule hides.
    has_hidden_files: bool = False
    lfs_content: dict[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class ClonePlan:
    """All that a fresh clone of a tree has beyond the tree's own files."""

    top: PlannedTree
    # Each submodule comes before those inside it.
    submodules: list[PlannedTree] = field(default_factory=list)
    # What a rule hides is not named here.
    missing: list[MissingPart] = field(default_factory=list)
    # The folders of all submodules that no rule hides. A clone has them even if they stay empty.
    submodule_folders: list[str] = field(default_factory=list)
    # The path and the id of each file in a submodule that is secret or hidden.
    withheld: set[tuple[str, str]] = field(default_factory=set)

    @property
    def lacking(self) -> set[tuple[str, str]]:
        """The path and the id of all that is missing or withheld."""
        return self.withheld | {(part.path, part.id) for part in self.missing}


def describe_missing(missing: list[MissingPart]) -> str:
    """Return the paths of the missing parts with their reasons, to follow the word "without"."""
    paths_by_reason: dict[str, list[str]] = {}
    for part in missing:
        paths_by_reason.setdefault(part.reason, []).append(part.path)
    groups = [
        f"{listed(paths, _LONGEST_PATH_LIST)} ({reason})"
        for reason, paths in paths_by_reason.items()
    ]
    if len(groups) > _MOST_REASONS_SHOWN:
        groups[_MOST_REASONS_SHOWN:] = ["others"]
    return " and ".join(groups)


async def plan_clone(context: BaseContext, git: PrivateGit, tree: str) -> ClonePlan:
    """Find the submodules and the LFS content of `tree`, and download what this machine lacks.

    For a tree that has neither, this takes one git process.
    """
    is_hidden = _hidden_path_test(context, (git.prefix_in(context.settings.workspace),))
    plan = ClonePlan(PlannedTree(prefix="", git=git, id=tree, is_hidden=is_hidden))
    if await _may_have_submodules_or_lfs(git, tree):
        await _Planner(context, plan).fill()
    return plan


class _Planner:
    """Walks a tree and its submodules, and fills in their plan."""

    def __init__(self, context: BaseContext, plan: ClonePlan) -> None:
        self._context = context
        self._plan = plan
        self._origins = Origins(context)

    async def fill(self) -> None:
        top = self._plan.top
        origin = await self._origins.of_repository(top.git.source)
        await self._add_contents(top, origin, await _entries_of(top.git, top.id))

    async def _add_contents(
        self, tree: PlannedTree, origin: Origin, entries: list[RawEntry]
    ) -> None:
        """Plan the LFS content and the submodules among a tree's entries."""
        visible = [entry for entry in entries if not tree.is_hidden(entry.path)]
        await self._add_lfs_content(tree, origin, visible)
        links = [entry for entry in visible if entry.mode == SUBMODULE]
        declared = await declared_submodules(tree.git.git, tree.id) if links else {}
        for link in links:
            if not _is_plain_path(link.path):
                continue
            self._plan.submodule_folders.append(tree.prefix + link.path)
            try:
                await self._add_submodule(tree, origin, link, declared.get(link.path))
            except GoferError as error:
                self._note_missing(tree, link, f"a submodule: {error}")

    async def _add_lfs_content(
        self, tree: PlannedTree, origin: Origin, entries: list[RawEntry]
    ) -> None:
        pointers = await lfs_pointers(tree.git, tree.id, entries)
        for entry in list(pointers):
            if is_secret_file(entry.path):
                del pointers[entry]
                self._note_missing(tree, entry, "a secret file in Git LFS")
        if not pointers:
            return
        found, reason = await find_lfs_content(tree.git, pointers, origin, self._origins)
        for entry in pointers:
            if entry in found:
                tree.lfs_content[entry.path] = found[entry]
            else:
                self._note_missing(tree, entry, reason)

    async def _add_submodule(
        self,
        parent: PlannedTree,
        parent_origin: Origin,
        link: RawEntry,
        declared: DeclaredSubmodule | None,
    ) -> None:
        """Plan one submodule and all inside it. Raise GoferError if it cannot be had."""
        if declared is None:
            raise GitError(f"{GITMODULES} gives no address for it")
        if declared.is_skipped:
            return
        if len(self._plan.submodule_folders) > _MOST_SUBMODULES:
            raise GitError(f"a run has at most {_MOST_SUBMODULES} of them")
        context = self._context
        origin = await self._origins.of_submodule(parent_origin, link.path, declared)
        source = await self._origins.repository_with(origin, link.id)
        git = await _borrowing_from(source, self._plan.top.git)
        for repository in origin.in_scope:
            await guard_moved_files(context, repository, link.id)
        if source.original in origin.in_scope:
            await guard_moved_files(context, git, link.id, source)

        is_hidden = _hidden_path_test(context, origin.prefixes)
        entries = await _entries_of(git, link.id)
        has_hidden_files = any(is_hidden(entry.path) for entry in entries)
        if not has_hidden_files and self._may_hide_below(origin.prefixes):
            has_hidden_files = await has_hidden_path(is_hidden, source)
        submodule = PlannedTree(
            prefix=f"{parent.prefix}{link.path}/",
            git=git,
            id=link.id,
            is_hidden=is_hidden,
            has_hidden_files=has_hidden_files,
        )
        self._plan.submodules.append(submodule)
        secret = await secret_changes(git.git, entries)
        for entry in entries:
            if entry.path in secret or is_hidden(entry.path):
                self._plan.withheld.add((submodule.prefix + entry.path, entry.id))
        await self._add_contents(submodule, origin, entries)

    def _may_hide_below(self, prefixes: tuple[str, ...]) -> bool:
        folders = (prefix.removesuffix("/") or "." for prefix in prefixes)
        return any(map(self._context.permissions.may_hide_below, folders))

    def _note_missing(self, tree: PlannedTree, entry: RawEntry, reason: str) -> None:
        part = MissingPart(tree.prefix + entry.path, entry.id, self._context.redact(reason))
        self._plan.missing.append(part)


async def _may_have_submodules_or_lfs(git: PrivateGit, tree: str) -> bool:
    """Return whether a tree declares a submodule, or gives any path the filter of Git LFS."""
    patterns = ("-e", "[submodule", "-e", f"filter={lfs.FILTER}")
    files = (GITMODULES, "*.gitattributes")
    options = ("--quiet", "--ignore-case", "--fixed-strings")
    output = await git.git("grep", *options, *patterns, tree, "--", *files, ok=(0, 1))
    return output.code == 0


async def _entries_of(git: PrivateGit, tree: str) -> list[RawEntry]:
    """Return every file and submodule of a tree or commit."""
    return await git.raw_changes(await empty_tree(git.git), tree)


def _is_plain_path(path: str) -> bool:
    """Return whether git would check `path` out. A crafted tree can name `..` or `.git`."""
    return all(name.lower() not in ("", ".", "..", ".git") for name in path.split("/"))


def _hidden_path_test(context: BaseContext, prefixes: tuple[str, ...]) -> Callable[[str], bool]:
    """Return a function that tells whether a rule hides a path under any of the prefixes."""
    is_guarded = context.permissions.guard("read_file")
    return lambda path: any(is_guarded(prefix + path) for prefix in prefixes)


async def _borrowing_from(source: Repository, top: PrivateGit) -> PrivateGit:
    """Return a git folder beside that of `top` which borrows a submodule's objects from `source`.

    Nothing that `source` configures, such as a filter, applies in it.
    """
    digest = hashlib.sha256(bytes(source.layout.git_dir)).hexdigest()[:16]
    folder = top.scratch / "submodules" / digest
    lenders = [source.original.layout]
    if isinstance(source, FetchedCheckout):
        lenders.append(source.layout)
    git = PrivateGit(
        name=source.name,
        path=folder,
        timeout=top.timeout,
        scratch=folder,
        git_dir=folder / ".git",
        source=source,
        lenders=tuple(lenders),
    )
    folder.mkdir(parents=True, exist_ok=True)
    async with locked(folder):
        if not git.storage.exists:
            await git.create()
        git.refresh_alternates()
        git.storage.carry_over(source.layout, SHALLOW_FILE)
    return git
