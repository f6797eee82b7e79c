"""The files that exist for a run: the workspace as far as its scope goes, and its mirrors."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.base.paths import group_by_folder, is_under
from subagents.base.text import one_line, shorten
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.git.secret_files import harmless_paths
from subagents.inputs.files import Files, OffLimits, gofer_data_paths

_LONGEST_PATH = 1024


@dataclass(frozen=True)
class ResolvedPath:
    """Where a path that a model gave leads: to a file on disk, or into a mirror."""

    # The path from the workspace, with symlinks resolved. `.` is the workspace itself.
    path: str
    # This is None in a mirror that has not been checked out.
    on_disk: Path | None
    mirror: Repository | None = None
    # The mirror's folder in the workspace.
    mirror_folder: str = ""

    @property
    def path_in_mirror(self) -> str:
        return os.path.relpath(self.path, self.mirror_folder)


class WorkspaceView:
    """The workspace as one run sees it: which folders are visible, and which are mirrors.

    Creating it blocks, so use `of`. Paths that are strings are relative to the workspace.
    """

    def __init__(
        self, context: Context, all_repositories: Sequence[Repository], *, to_write: bool
    ) -> None:
        assert context.workbench, "tools run through execute()"
        self.context = context
        self.workbench = context.workbench
        self.root = context.settings.workspace
        # The repositories that are not edited in place, by folder: mirrors, bare clones, and
        # checkouts whose edits go to a checkout of Gofer's own.
        self.mirrors: dict[str, Repository] = {}
        # The repositories that are edited in place, by their absolute path.
        self.checkouts: dict[Path, Repository] = {}
        self.git_dirs: set[Path] = set()
        for repository in context.scope.repositories:
            if self.workbench.uses_own_checkout(repository, to_write=to_write):
                self.mirrors[repository.folder_in(self.root)] = repository
            else:
                layout = repository.layout
                self.checkouts[repository.path] = repository
                self.git_dirs |= {layout.git_dir.resolve(), layout.common_dir.resolve()}
        self._repository_folders = {*self.mirrors, *map(self.relative, self.checkouts)}
        # Whether each of these paths is visible. Any other path follows the nearest one above it.
        self.visibility = {self.root: context.scope.whole_workspace}
        self.visibility |= {other.path: False for other in all_repositories}
        self.visibility |= dict.fromkeys(self.checkouts, True)
        self.visibility |= dict.fromkeys(gofer_data_paths(context.settings), False)

    @classmethod
    async def of(cls, context: Context, *, to_write: bool = False) -> "WorkspaceView":
        """Return the run's view. With `to_write`, it is the view of a tool that changes files."""
        repositories = list(context.scope.repositories)
        if not context.scope.whole_workspace:  # The checkouts outside the scope must be hidden.
            contents = await context.engine.workspace.contents()
            repositories += contents.checkouts
        return await asyncio.to_thread(cls, context, repositories, to_write=to_write)

    def is_visible(self, path: Path) -> bool:
        """Return whether an absolute path lies in a part of the workspace that the run may see."""
        if not path.is_relative_to(self.root):
            return False
        nearest = next(folder for folder in (path, *path.parents) if folder in self.visibility)
        return self.visibility[nearest]

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def in_mirror(self, path: str) -> bool:
        """Return whether `path` lies in a repository that is not edited in place."""
        return bool(self.mirrors and self._mirror_folder_of(path))

    def _mirror_folder_of(self, path: str) -> str | None:
        """Return the folder of the nearest repository that holds `path`, if that is a mirror."""
        while path not in self._repository_folders and path != ".":
            path = path.rpartition("/")[0] or "."
        return path if path in self.mirrors else None

    def names_leading_to_repositories(self, path: str) -> set[str]:
        """Return the names in the folder `path` that are a repository, or have one below them."""
        below = (name for name in self._repository_folders if name != path and is_under(name, path))
        return {os.path.relpath(name, path).partition("/")[0] for name in below}

    async def harmless_among(self, paths: Iterable[str]) -> set[str]:
        """Return the `paths` that have a secret's name but are harmless, as the run sees them."""
        by_folder, _ = group_by_folder(paths, self._repository_folders)
        harmless = set()
        for folder, paths_inside in by_folder.items():
            if folder in self.mirrors:
                repository = await self.mirror_as_seen(folder)
            else:
                repository = self.checkouts[self.root / folder]
            for inner in await harmless_paths(repository, paths_inside):
                harmless.add(paths_inside[inner])
        return harmless

    async def mirror_as_seen(self, folder: str) -> Repository:
        """Return Gofer's own checkout of a mirror, or else the mirror at the run's revision."""
        checkout = self.workbench.own.get(folder)
        return checkout.git if checkout else await self.workbench.pinned(self.mirrors[folder])

    async def locate(self, typed: str) -> ResolvedPath:
        """Return where a path from a model leads. Raise GoferError unless a tool may go there."""
        try:
            return await asyncio.to_thread(self._locate, typed, secrets=False)
        except OffLimits as refusal:
            if refusal.barrier != "secret":
                raise
            target = await asyncio.to_thread(self._locate, typed, secrets=True)
            if not await self.harmless_among([target.path]):
                raise
            return target

    def _locate(self, typed: str, *, secrets: bool) -> ResolvedPath:
        """Resolve a path from a model. With `secrets`, it may have a secret's name."""
        if len(typed) > _LONGEST_PATH or "\0" in typed or not _is_encodable(typed):
            raise GoferError("That is not a path. Give one relative to the workspace.")
        path = os.path.relpath(self.root / typed.strip(), self.root)
        if typed.startswith("~/") or is_under(path, ".."):
            raise OffLimits("outside")
        mirror_folder = self._mirror_folder_of(path)
        if mirror_folder:
            return self._locate_in_mirror(path, mirror_folder, secrets=secrets)
        return self._locate_on_disk(path, secrets=secrets)

    def _locate_in_mirror(self, path: str, folder: str, *, secrets: bool) -> ResolvedPath:
        """Resolve a path in the mirror at `folder`, or in Gofer's own checkout of it."""
        mirror = self.mirrors[folder]
        checkout = self.workbench.own.get(folder)
        source = checkout.git if checkout else replace(mirror, revision="HEAD")
        files = Files(self.context.settings, source)
        real_path = files.check(os.path.relpath(path, folder), secrets=secrets)
        file = files.root / real_path
        self._require_outside_git(file)
        return ResolvedPath(
            path=os.path.normpath(os.path.join(folder, real_path)),
            on_disk=file if files.is_on_disk else None,
            mirror=mirror,
            mirror_folder=folder,
        )

    def _locate_on_disk(self, path: str, *, secrets: bool) -> ResolvedPath:
        """Resolve a path that is in no mirror."""
        files = Files(self.context.settings)
        if not self.is_visible(self.root / files.follow(path)):
            # A hidden folder can still be listed, as far as it leads to visible repositories.
            if path == "." or self.names_leading_to_repositories(path):
                return ResolvedPath(path, on_disk=None)
            raise self.not_found(path)
        real_path = files.check(path, secrets=secrets)
        file = files.root / real_path
        self._require_outside_git(file)
        return ResolvedPath(os.path.normpath(real_path), file if files.is_on_disk else None)

    def _require_outside_git(self, file: Path) -> None:
        if not self.git_dirs.isdisjoint((file, *file.parents)):
            raise OffLimits("git")

    def not_found(self, path: str) -> GoferError:
        """Return the error for a path that is missing or hidden, in the same words for both.

        Its example is made from the repositories' names alone, so it tells nothing about files.
        """
        names = shorten(", ".join(sorted(self.names_leading_to_repositories("."))), 300)
        contents = f", which holds {names}" if names else ""
        message = f"There is no {one_line(path)}. Paths start at the workspace{contents}."
        if len(self._repository_folders) == 1:
            [repository] = self._repository_folders
            if not is_under(path, repository):
                example = one_line(f"{repository}/{path}")
                message += f" Try {example}."
        return GoferError(message)


def _is_encodable(text: str) -> bool:
    """Return whether `text` is free of lone surrogates, which no file name can hold."""
    return not any("\ud800" <= character <= "\udfff" for character in text)
