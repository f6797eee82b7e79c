"""The workspace: the folder that holds the user's checkouts."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from subagents.base.concurrency import SharedTasks
from subagents.base.files import FileStamp
from subagents.base.text import readable
from subagents.git.checkout import Checkout
from subagents.git.discovery import Discovery
from subagents.git.layout import checkout_around
from subagents.git.status import Commit
from subagents.secrets.files import env_values
from subagents.secrets.redaction import Redactor
from subagents.settings import Settings
from subagents.settings.sources import is_tracked


@dataclass(frozen=True)
class WorkspaceContents:
    """What a walk through the workspace found."""

    checkouts: list[Checkout]
    # Folders that could not be listed, and so may hide repositories.
    unreadable: list[str]


class Workspace:
    """The folder of checkouts, which is walked at the start of every run.

    The walk also teaches the redactor the values of the `.env` files that it passes.
    """

    def __init__(self, settings: Settings, redact: Redactor) -> None:
        self.root = settings.workspace
        self._redact = redact
        self._env_file_stamps: dict[str, FileStamp] = {}
        self._timeout = settings.git_timeout
        self._scratch = settings.home / "indexes"
        self._discovery = Discovery(self.root, settings.discovery_depth, exclude=settings.home)
        self._seen_commits: dict[Path, tuple[Commit, ...]] = {}
        self._walks: SharedTasks[WorkspaceContents] = SharedTasks()

    async def contents(self) -> WorkspaceContents:
        """Walk the workspace in a thread. Callers that overlap share one walk."""
        return await self._walks.share("walk", lambda: asyncio.to_thread(self._walk))

    def _walk(self) -> WorkspaceContents:
        """Find the checkouts, sorted by name, and learn the secrets in `.env` files."""
        discovered = self._discovery.walk()
        self._learn_secrets(discovered.env_files)
        root_is_repository = self.root in discovered.repositories
        checkouts = [
            Checkout(
                name=self._display_name(path, root_is_repository=root_is_repository),
                path=path,
                timeout=self._timeout,
                scratch=self._scratch,
                seen=self._seen_commits,
            )
            for path in discovered.repositories
        ]
        checkouts.sort(key=lambda checkout: (checkout.name.casefold(), checkout.name))
        unreadable = [
            self._display_name(path, root_is_repository=False) for path in discovered.unreadable
        ]
        return WorkspaceContents(checkouts, sorted(unreadable))

    def _learn_secrets(self, files: list[str]) -> None:
        """Teach the redactor the values of the `.env` files that are new or have changed."""
        stamps = {}
        for file in files:
            with suppress(OSError):
                stamps[file] = FileStamp.of(os.stat(file))
        changed = stamps.items() - self._env_file_stamps.items()
        if changed:
            self._redact.learn([value for file, _ in changed for value in env_values(file)])
        self._env_file_stamps = stamps

    def _display_name(self, path: Path, *, root_is_repository: bool) -> str:
        """Name a folder by its path in the workspace, and the workspace itself by its own name.

        `root_is_repository` says that the workspace is itself a repository, and so takes a name.
        """
        if path == self.root:
            return readable(self.root.name or ".")
        name = str(path).removeprefix(str(self.root)).lstrip("/")
        if root_is_repository and name == self.root.name:
            # The workspace's own repository already has that name.
            name = f"./{name}"
        return readable(name)


def enclosing_repository(folder: Path) -> Path | None:
    """Return the root of a repository above `folder` that tracks files in it, if there is one.

    Being inside it is not enough: a home folder under git is not the workspace of `~/code`.
    """
    root = checkout_around(folder)
    return root if root and root != folder and is_tracked(folder) else None
