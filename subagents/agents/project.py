"""Reading the files in which a team instructs its agents, as a file tool would allow."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from subagents.context import Context
from subagents.files import read_regular, resolve_inside
from subagents.git.checkout import Checkout
from subagents.git.repository import Repository
from subagents.secrets.redaction import is_secret_file


@dataclass(frozen=True)
class Folder:
    """The workspace or a checkout."""

    context: Context
    root: Path
    # What its paths start with, as the tools take them.
    prefix: str

    async def read(self, path: str, limit: int) -> bytes | None:
        return await asyncio.to_thread(self._read, path, limit)

    def _read(self, path: str, limit: int) -> bytes | None:
        file = resolve_inside(self.root, path)
        if file is None or ".git" in str(file.relative_to(self.root)).lower().split("/"):
            return None
        is_allowed = _may_read(self.context, f"{self.prefix}{file.relative_to(self.root)}")
        return read_regular(file, limit) if is_allowed else None


@dataclass(frozen=True)
class Tree:
    """A repository with no files on disk."""

    context: Context
    repository: Repository
    prefix: str

    async def read(self, path: str, limit: int) -> bytes | None:
        is_allowed = _may_read(self.context, self.prefix + path)
        return await self.repository.read(path, limit) if is_allowed else None


Project = Folder | Tree


def projects_in(context: Context) -> list[Project]:
    """The workspace, where the caller sees all of it, and then each repository."""
    workspace = context.settings.workspace
    found: dict[str, Project] = {}
    if context.scope.whole_workspace:
        found[""] = Folder(context, workspace, "")
    for repository in context.scope.repositories:
        prefix = prefix_of(repository, workspace)
        if isinstance(repository, Checkout) and not repository.revision:
            found[prefix] = Folder(context, repository.path, prefix)
        else:
            found[prefix] = Tree(context, repository, prefix)
    return list(found.values())


def prefix_of(repository: Repository, workspace: Path) -> str:
    return "" if repository.path == workspace else f"{os.path.normpath(repository.name)}/"


def _may_read(context: Context, path: str) -> bool:
    return not is_secret_file(path) and context.permissions.rule_on("read_file", path) == "allow"
