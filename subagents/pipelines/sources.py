"""Where a pipeline's files come from: the workspace, or a repository at a commit."""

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
    """The folder of a pipeline file. Reading blocks."""

    files: Files
    folder: Path
    # What problems call the folder.
    shown: str
    # Only for files at a commit: the loop that runs git, for a reader in another thread.
    loop: asyncio.AbstractEventLoop | None = None

    def name_of(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.shown, path))

    def read(self, path: str) -> bytes | None:
        """A file's start, or None where there is none. Raises UsageError if it is off limits."""
        files = self.files
        limit = MAX_FILE_BYTES + 1
        try:
            real = files.check(self.folder / path)
        except OffLimits as refusal:
            if refusal.barrier == "outside":
                top = files.repository.name if files.repository else "the workspace"
                raise UsageError(f"{quoted(path)} is outside {top}. Move it inside.") from None
            message = f"{quoted(path)} may hold secrets, so it is not read. Name another file."
            raise UsageError(message) from None
        if self.loop and not files.is_on_disk:
            return asyncio.run_coroutine_threadsafe(files.read(real, limit), self.loop).result()
        return files.read_from_disk(real, limit)


def on_disk(settings: Settings, folder: Path) -> PipelineFolder:
    return PipelineFolder(Files(settings), folder.absolute(), str(folder))
