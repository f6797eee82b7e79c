"""The files that exist for a run: the workspace as far as its scope goes, and its mirrors."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.base.paths import is_under
from subagents.base.text import one_line, shorten
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.files import Files, OffLimits, gofers_own

_LONGEST_PATH = 1024


@dataclass(frozen=True)
class Place:
    # From the workspace, with symlinks resolved; `.` is the workspace itself.
    path: str
    # None in a mirror that has not been checked out.
    on_disk: Path | None
    mirror: Repository | None = None
    # The mirror's folder in the workspace.
    top: str = ""

    @property
    def in_mirror(self) -> str:
        return os.path.relpath(self.path, self.top)


class View:
    def __init__(self, context: Context, everything: Sequence[Repository], to_write: bool) -> None:
        assert context.workbench, "tools run through execute()"
        self.context = context
        self.workbench = context.workbench
        self.root = context.settings.workspace
        # By folder. A bare clone counts as one, and so does a checkout that is not edited in place.
        self.mirrors: dict[str, Repository] = {}
        self.checkouts: dict[Path, Repository] = {}
        self.git_dirs: set[Path] = set()
        for repository in context.scope.repositories:
            if self.workbench.keeps_apart(repository, to_write=to_write):
                self.mirrors[repository.folder_in(self.root)] = repository
            else:
                layout = repository.layout
                self.checkouts[repository.path] = repository
                self.git_dirs |= {layout.git_dir.resolve(), layout.common_dir.resolve()}
        self._tops = {*self.mirrors, *map(self.relative, self.checkouts)}
        # The nearest of these at or above a path says whether it is visible.
        self.marks = {self.root: context.scope.whole_workspace}
        self.marks |= {other.path: False for other in everything}
        self.marks |= dict.fromkeys(self.checkouts, True)
        self.marks |= dict.fromkeys(gofers_own(context.settings), False)

    @classmethod
    async def of(cls, context: Context, *, to_write: bool = False) -> "View":
        scope = context.scope
        others = (
            () if scope.whole_workspace else (await context.engine.workspace.contents()).checkouts
        )
        return await asyncio.to_thread(cls, context, [*scope.repositories, *others], to_write)

    def is_visible(self, path: Path) -> bool:
        marks = (self.marks[at] for at in (path, *path.parents) if at in self.marks)
        return path.is_relative_to(self.root) and next(marks)

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def in_mirror(self, path: str) -> bool:
        return bool(self.mirrors and self._mirror_at(path))

    def _mirror_at(self, path: str) -> str | None:
        while path not in self._tops and path != ".":
            path = path.rpartition("/")[0] or "."
        return path if path in self.mirrors else None

    def entrances(self, path: str) -> set[str]:
        """The names in the folder `path` that lead to a repository."""
        below = (name for name in self._tops if name != path and is_under(name, path))
        return {os.path.relpath(name, path).partition("/")[0] for name in below}

    def locate(self, typed: str) -> Place:
        """Where a model's path leads. Raises unless a tool may go there."""
        if len(typed) > _LONGEST_PATH or "\0" in typed or not _is_encodable(typed):
            raise GoferError("That is not a path. Give one relative to the workspace.")
        path = os.path.relpath(self.root / typed.strip(), self.root)
        if typed.startswith("~/") or is_under(path, ".."):
            raise OffLimits("outside")
        name = self._mirror_at(path)
        mirror = self.mirrors[name] if name else None
        checkout = self.workbench.own.get(name or "")
        if mirror:
            source = checkout.git if checkout else replace(mirror, revision="HEAD")
            files = Files(self.context.settings, source)
            inner = os.path.relpath(path, name)
        else:
            files = Files(self.context.settings)
            inner = path
            if not self.is_visible(self.root / files.follow(path)):
                if path == "." or self.entrances(path):
                    return Place(path, None)
                raise self.missing(path)
        file = files.root / (real := files.check(inner))
        if not self.git_dirs.isdisjoint((file, *file.parents)):
            raise OffLimits("git")
        path = os.path.normpath(os.path.join(name or "", real))
        return Place(path, file if files.is_on_disk else None, mirror, name or "")

    def missing(self, path: str) -> GoferError:
        """The same words for what is hidden as for what is not there."""
        folders = shorten(", ".join(sorted(self.entrances("."))), 300)
        hint = f", which holds {folders}" if folders else ""
        return GoferError(f"There is no {one_line(path)}. Paths start at the workspace{hint}.")


def _is_encodable(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)
