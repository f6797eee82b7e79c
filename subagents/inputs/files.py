"""The one guard on reading a file whose path a model, a person or a repository has named."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from subagents.base.errors import Denied, GoferError
from subagents.base.files import load, resolve_inside
from subagents.base.text import one_line, readable
from subagents.engine import Context
from subagents.git.layout import is_git_folder
from subagents.git.repository import Repository
from subagents.git.secret_files import harmless_paths
from subagents.permissions import Permissions
from subagents.secrets.harmless import is_harmless
from subagents.secrets.redaction import is_secret_file
from subagents.settings import Settings

Barrier = Literal["outside", "git", "secret", "rule"]


class OffLimits(Denied):
    """The error for a path that may not be read. `barrier` says why."""

    def __init__(self, barrier: Barrier, path: str = "") -> None:
        self.barrier = barrier
        reasons = {
            "outside": "that path leads outside the workspace",
            "git": "the file tools stay out of .git",
            "secret": f"{one_line(path)} is a secret file, which no tool opens",
            "rule": f"a rule guards {one_line(path)}",
        }
        super().__init__(f"Denied: {reasons[barrier]}.")


def require_no_secret_file(path: str, content: bytes) -> None:
    """Raise OffLimits if `path` has a secret's name, and what was read there is not harmless.

    A file that was harmless when its path was checked may have changed since.
    """
    if is_secret_file(path) and not is_harmless(path, content):
        raise OffLimits("secret", path)


@dataclass(frozen=True)
class Files:
    """The files of one repository, or with None of the workspace. Paths start at its top."""

    settings: Settings
    repository: Repository | None = None
    # If this is None, the caller must apply the operator's rules about paths itself.
    permissions: Permissions | None = None

    @classmethod
    def of(cls, context: Context, repository: Repository | None) -> "Files":
        """Return the files of `repository`, under the permissions of `context`."""
        return cls(context.settings, repository, context.permissions)

    @property
    def root(self) -> Path:
        return self.repository.path if self.repository else self.settings.workspace

    @property
    def is_on_disk(self) -> bool:
        return not (self.repository and self.repository.revision)

    @property
    def prefix(self) -> str:
        """Return what the workspace puts before these paths, such as `api/`."""
        return self.repository.prefix_in(self.settings.workspace) if self.repository else ""

    def name_of(self, path: str) -> str:
        """Return the path as it is from the top of the workspace, fit to be shown."""
        return readable(self.prefix + path)

    def allows(self, path: str) -> bool:
        """Return whether the rules let the file be read without asking."""
        rules = self.permissions
        return not rules or rules.ruling_on_path("read_file", self.name_of(path)) == "allow"

    def follow(self, path: str | Path) -> str:
        """Return where `path` leads once links are followed.

        Raises OffLimits if that is outside.
        """
        if self.is_on_disk:
            file = resolve_inside(self.root, path)
        else:
            file = Path(os.path.normpath(self.root / path))
        if file is None or "\0" in str(path) or not file.is_relative_to(self.root):
            raise OffLimits("outside")
        return str(file.relative_to(self.root))

    def check(self, path: str | Path, *, secrets: bool = False) -> str:
        """Return where `path` leads, or raise OffLimits if it may not be read.

        Both the typed and the real name are judged, since a link may point at `.env`. With
        `secrets`, secret files are allowed.
        """
        real_path = self.follow(path)
        typed_path = os.path.relpath(self.root / path, self.root)
        file = self.root / real_path
        # Gofer's own data is closed even if it lies inside the workspace. But a root that itself
        # lies inside GOFER_HOME stays open.
        for data_path in gofer_data_paths(self.settings):
            if file.is_relative_to(data_path) and not self.root.is_relative_to(data_path):
                raise OffLimits("outside")
        parents = (self.root / folder for folder in Path(real_path).parents)
        is_in_git_folder = self.is_on_disk and any(map(is_git_folder, parents))
        if is_in_git_folder or ".git" in f"{typed_path}/{real_path}".casefold().split("/"):
            raise OffLimits("git")
        is_closed_as_secret = (
            not secrets
            and any(map(is_secret_file, (typed_path, real_path)))
            and not os.path.isdir(file)
        )
        if is_closed_as_secret:
            raise OffLimits("secret", self.prefix + typed_path)
        if not (self.allows(typed_path) and self.allows(real_path)):
            raise OffLimits("rule", self.prefix + typed_path)
        return real_path

    async def is_harmless(self, path: str) -> bool:
        """Return whether `path` has a secret's name, but is tracked and holds no secret."""
        if self.repository is None:
            return False
        return bool(await harmless_paths(self.repository, [path]))

    async def read(self, path: str, limit: int, *, secrets: bool = False) -> bytes | None:
        """Return the first `limit` bytes of a file, or None if it is missing or off limits.

        With `secrets`, secret files such as `.env` are read too.
        """
        if not self.repository or self.is_on_disk:
            return await asyncio.to_thread(self.read_from_disk, path, limit, secrets=secrets)
        with suppress(OffLimits):
            path = self.check(path, secrets=secrets)
            data = await self.repository.read(path, limit)
            # Git stores a link as its target, so only a file of one line can be a link.
            if data and b"\n" not in data and await self.repository.is_link(path):
                target = Path(path).parent / os.fsdecode(data)
                return await self.repository.read(self.check(target, secrets=secrets), limit)
            return data
        return None

    def read_from_disk(
        self, path: str | Path, limit: int, *, secrets: bool = False
    ) -> bytes | None:
        """Return the first `limit` bytes on disk, or None as `read` does. This blocks."""
        with suppress(GoferError, OSError):
            loaded = load(self.root / self.check(path, secrets=secrets), limit)
            if loaded:
                return loaded[0]
        return None


def visible_files(context: Context) -> list[Files]:
    """Return the workspace's files if the caller sees all of it, and then each repository's."""
    places = []
    if context.scope.whole_workspace:
        places.append(Files.of(context, None))
    places += [Files.of(context, repository) for repository in context.scope.repositories]
    # A repository at the top of the workspace takes the workspace's place.
    return list({files.prefix: files for files in places}.values())


def gofer_data_paths(settings: Settings) -> list[Path]:
    """Return the paths of Gofer's own data: its home, settings, keys and a SQLite database."""
    paths = [settings.home, *settings.key_files]
    if settings.config:
        paths.append(settings.config)
    url = settings.database_url or ""
    if url.startswith("sqlite"):
        database = os.path.realpath(url.partition(":///")[2].partition("?")[0] or settings.home)
        paths += [Path(database + suffix) for suffix in ("", "-wal", "-shm")]
    return paths
