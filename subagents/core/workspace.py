"""The folder that holds the checkouts."""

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
class Contents:
    checkouts: list[Checkout]
    # Folders that could not be listed, and so may hide repositories.
    unreadable: list[str]


class Workspace:
    """Every run begins with a look at it, which also teaches `redact` its `.env` values."""

    def __init__(self, settings: Settings, redact: Redactor) -> None:
        self.root = settings.workspace
        self._redact = redact
        self._learned: dict[str, FileStamp] = {}
        self._timeout = settings.git_timeout
        self._scratch = settings.home / "indexes"
        self._discovery = Discovery(self.root, settings.discovery_depth, exclude=settings.home)
        self._seen: dict[Path, tuple[Commit, ...]] = {}
        self._walks: SharedTasks[Contents] = SharedTasks()

    async def contents(self) -> Contents:
        return await self._walks.share("walk", lambda: asyncio.to_thread(self._walk))

    def _walk(self) -> Contents:
        found = self._discovery.walk()
        self._learn_secrets(found.env_files)
        has_root = self.root in found.repositories
        checkouts = [
            Checkout(
                name=self._name(path, has_root),
                path=path,
                timeout=self._timeout,
                scratch=self._scratch,
                seen=self._seen,
            )
            for path in found.repositories
        ]
        checkouts.sort(key=lambda checkout: (checkout.name.casefold(), checkout.name))
        return Contents(checkouts, sorted(self._name(path, False) for path in found.unreadable))

    def _learn_secrets(self, files: list[str]) -> None:
        stamps = {}
        for file in files:
            with suppress(OSError):
                stamps[file] = FileStamp.of(os.stat(file))
        changed = stamps.items() - self._learned.items()
        if changed:
            self._redact.learn([value for file, _ in changed for value in env_values(file)])
        self._learned = stamps

    def _name(self, path: Path, has_root: bool) -> str:
        if path == self.root:
            return readable(self.root.name or ".")
        name = str(path)[len(str(self.root)) :].lstrip("/")
        return readable(f"./{name}" if has_root and name == self.root.name else name)


def enclosing_repository(folder: Path) -> Path | None:
    """The repository that `folder` is a part of.

    Lying below one is not enough: a home folder under git is not the workspace of `~/code`.
    """
    root = checkout_around(folder)
    return root if root and root != folder and is_tracked(folder) else None
