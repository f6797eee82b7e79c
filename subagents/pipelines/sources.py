"""Where a pipeline's files come from: the workspace, or a repository at a commit."""

import asyncio
import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from subagents.errors import UsageError
from subagents.files import read_regular, resolve_inside
from subagents.git.repository import Repository
from subagents.pipelines.problems import quoted
from subagents.secrets.redaction import is_secret_file
from subagents.settings import Settings

MAX_FILE_BYTES = 2_000_000


@dataclass(frozen=True)
class Source:
    """The folder of a pipeline file."""

    # What problems call the folder.
    shown: str
    # A file's start, or None where there is none. Raises UsageError for one that is off limits.
    read: Callable[[str], bytes | None]

    def name_of(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.shown, path))


def on_disk(settings: Settings, folder: Path, shown: str | None = None) -> Source:
    root, start = settings.workspace, folder.absolute()

    def read(path: str) -> bytes | None:
        file = resolve_inside(root, start / path)
        is_home_inside = settings.home != root and settings.home.is_relative_to(root)
        if file is None or (is_home_inside and file.is_relative_to(settings.home)):
            raise UsageError(f"{quoted(path)} is outside the workspace. Move it inside.")
        _refuse_secrets(path, str(file.relative_to(root)))
        return read_regular(file, MAX_FILE_BYTES + 1)

    return Source(str(folder) if shown is None else shown, read)


def in_repository(repository: Repository, folder: str) -> Source:
    """For use from another thread, since each read waits for the loop that calls this."""
    loop = asyncio.get_running_loop()

    def read(path: str) -> bytes | None:
        inside = posixpath.normpath(posixpath.join(folder, path))
        if not repository.revision:
            file = resolve_inside(repository.path, inside)
            inside = os.path.relpath(file, repository.path) if file else ".."
        if inside.split("/")[0] in ("", "..") or "\0" in inside:
            raise UsageError(f"{quoted(path)} is outside {repository.name}. Move it inside.")
        _refuse_secrets(path, inside)
        reading = repository.read(inside, MAX_FILE_BYTES + 1)
        return asyncio.run_coroutine_threadsafe(reading, loop).result()

    return Source(posixpath.join(repository.name, folder), read)


def _refuse_secrets(typed: str, resolved: str) -> None:
    if is_secret_file(typed) or is_secret_file(resolved) or ".git" in resolved.lower().split("/"):
        raise UsageError(f"{quoted(typed)} may hold secrets, so it is not read. Name another file.")
