"""Reads the files that a pipeline names, from the workspace or a repository at a commit."""

import asyncio
import posixpath
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import UsageError
from subagents.inputs.files import Files, OffLimits
from subagents.pipelines.problems import quoted
from subagents.settings import Settings

MAX_FILE_BYTES = 2_000_000


@dataclass(frozen=True)
class PipelineFolder:
    """The folder of a pipeline file, where its paths start. Reading blocks the thread."""

    files: Files
    folder: Path
    # What problems call the folder.
    shown: str
    # For files at a commit, this is the loop that runs git for a reader in another thread.
    loop: asyncio.AbstractEventLoop | None = None

    def name_of(self, path: str) -> str:
        """Return what a problem calls the file at `path`."""
        return posixpath.normpath(posixpath.join(self.shown, path))

    def read(self, path: str) -> bytes | None:
        """Return the bytes of the file at `path`, or None if it is missing.

        A file that is too large is cut off one byte over MAX_FILE_BYTES, so that the caller can
        tell. Raises UsageError if the file is off limits.
        """
        files = self.files
        limit = MAX_FILE_BYTES + 1
        try:
            real_path = files.check(self.folder / path)
        except OffLimits as refusal:
            if refusal.barrier == "outside":
                top = files.repository.name if files.repository else "the workspace"
                raise UsageError(f"{quoted(path)} is outside {top}. Move it inside.") from None
            message = f"{quoted(path)} may hold secrets, so it is not read. Name another file."
            raise UsageError(message) from None
        if self.loop and not files.is_on_disk:
            return asyncio.run_coroutine_threadsafe(
                files.read(real_path, limit), self.loop
            ).result()
        return files.read_from_disk(real_path, limit)


def folder_on_disk(settings: Settings, folder: Path) -> PipelineFolder:
    """Return a pipeline's folder on disk, from which only the workspace can be read."""
    return PipelineFolder(Files(settings), folder.absolute(), str(folder))
