"""The files that exist for a run: the workspace as far as its scope goes, and its mirrors."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from subagents.context import Context
from subagents.errors import GoferError
from subagents.files import resolve_inside
from subagents.git.layout import layout_of
from subagents.git.repository import Repository
from subagents.secrets.redaction import is_secret_file
from subagents.text import one_line, shorten
from subagents.tools.consent import Denied

_LONGEST_PATH = 1024


@dataclass(frozen=True)
class Place:
    # From the workspace, with symlinks resolved; `.` is the workspace itself.
    path: str
    # None in a mirror that has not been checked out.
    on_disk: Path | None
    mirror: Repository | None = None

    @property
    def in_mirror(self) -> str:
        assert self.mirror
        return os.path.relpath(self.path, self.mirror.name)


class View:
    def __init__(self, context: Context, everything: Sequence[Repository]) -> None:
        assert context.workbench, "tools run through execute()"
        self.context, self.workbench = context, context.workbench
        self.root = context.settings.workspace
        # A bare clone in the workspace counts as a mirror: its own files are git's.
        self.mirrors: dict[str, Repository] = {}
        self.checkouts: dict[Path, Repository] = {}
        self.git_dirs: set[Path] = set()
        for repository in context.scope.repositories:
            layout = layout_of(repository.path)
            if repository.revision or layout.bare or not repository.path.is_relative_to(self.root):
                self.mirrors[os.path.normpath(repository.name)] = repository
            else:
                self.checkouts[repository.path] = repository
                self.git_dirs |= {layout.git_dir.resolve(), layout.common_dir.resolve()}
        # The nearest of these at or above a path says whether it is visible.
        self.marks = {self.root: context.scope.whole_workspace}
        self.marks |= {other.path: False for other in everything}
        self.marks |= dict.fromkeys(self.checkouts, True)
        self.marks |= dict.fromkeys(_gofers_own(context), False)

    @classmethod
    async def of(cls, context: Context) -> "View":
        scope = context.scope
        others = (
            () if scope.whole_workspace else (await context.engine.workspace.contents()).checkouts
        )
        view = await asyncio.to_thread(cls, context, [*scope.repositories, *others])
        await view.workbench.learn_secrets()
        return view

    def is_visible(self, path: Path) -> bool:
        marks = (self.marks[at] for at in (path, *path.parents) if at in self.marks)
        return path.is_relative_to(self.root) and next(marks)

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def entrances(self, path: str) -> set[str]:
        """The names in the folder `path` that lead to a repository."""
        known = [*self.mirrors, *map(self.relative, self.checkouts)]
        below = (name for name in known if name != path and is_under(name, path))
        return {os.path.relpath(name, path).partition("/")[0] for name in below}

    def locate(self, typed: str) -> Place:
        """Where a model's path leads. Raises unless a tool may go there."""
        if len(typed) > _LONGEST_PATH or "\0" in typed or not _is_encodable(typed):
            raise GoferError("That is not a path. Give one relative to the workspace.")
        path = os.path.relpath(self.root / typed.strip(), self.root)
        if typed.startswith("~/") or is_under(path, ".."):
            raise _outside()
        holders = (name for name in self.mirrors if is_under(path, name))
        name = max(holders, key=len, default=None)
        place = self._in_mirror(name, path) if name else self._in_workspace(path)
        file = place.on_disk
        is_gits = file is not None and not self.git_dirs.isdisjoint((file, *file.parents))
        if is_gits or ".git" in f"{path}/{place.path}".casefold().split("/"):
            raise Denied("Denied: the file tools stay out of .git.")
        if (is_secret_file(path) or is_secret_file(place.path)) and not (file and file.is_dir()):
            raise Denied(f"Denied: {one_line(path)} is a secret file, which no tool opens.")
        return place

    def missing(self, path: str) -> GoferError:
        """The same words for what is hidden as for what is not there."""
        folders = shorten(", ".join(sorted(self.entrances("."))), 300)
        hint = f", which holds {folders}" if folders else ""
        return GoferError(f"There is no {one_line(path)}. Paths start at the workspace{hint}.")

    def _in_mirror(self, name: str, path: str) -> Place:
        mirror = self.mirrors[name]
        if not (throwaway := self.workbench.throwaways.get(mirror.name)):
            return Place(path, None, mirror)
        tree = throwaway.folder.path
        if not (file := resolve_inside(tree, os.path.relpath(path, name))):
            raise _outside()
        return Place(str(name / file.relative_to(tree)), file, mirror)

    def _in_workspace(self, path: str) -> Place:
        if not (file := resolve_inside(self.root, path)):
            raise _outside()
        if self.is_visible(file):
            return Place(self.relative(file), file)
        if path == "." or self.entrances(path):
            return Place(path, None)
        raise self.missing(path)


def is_under(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def _outside() -> Denied:
    return Denied("Denied: that path leads outside the workspace.")


def _is_encodable(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)


def _gofers_own(context: Context) -> list[Path]:
    settings = context.settings
    paths = [settings.home, *filter(None, [settings.config])]
    if (url := settings.database_url or "").startswith("sqlite"):
        database = os.path.realpath(url.partition(":///")[2].partition("?")[0] or settings.home)
        paths += [Path(database + suffix) for suffix in ("", "-wal", "-shm")]
    return paths
