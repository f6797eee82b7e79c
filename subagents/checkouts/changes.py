"""The one record of the files that a run changes, by a file tool or through the shell."""

import asyncio
import time

from subagents.base.files import FileStamp
from subagents.base.text import readable
from subagents.checkouts.file_states import FileStates, digest, read_file_states, stamp
from subagents.core.context import BaseContext
from subagents.core.events import Span


class ChangedFiles:
    """Paths are relative to the workspace."""

    def __init__(self, context: BaseContext) -> None:
        self._context = context
        self._beginning = asyncio.Lock()
        self.started = time.time()
        # What the run's latest change made of each file; None is a deletion.
        self.written: dict[str, FileStamp | None] = {}
        # Those that a file tool wrote.
        self.on_purpose: set[str] = set()
        # What the paths in Gofer's own checkouts start with.
        self.apart: set[str] = set()
        self._seen: dict[tuple[str, str], FileStamp | None] = {}
        self._before: FileStates | None = None

    async def begin(self) -> None:
        """Call before anything may write. A run that never does pays nothing."""
        async with self._beginning:
            self._before = self._before or await read_file_states(self._context)

    def saw(self, agent: Span, path: str, version: FileStamp | None) -> None:
        self._seen[agent.id, path] = version

    def is_news(self, agent: Span, path: str, version: FileStamp | None, since: float) -> bool:
        """Whether the file has changed since `agent` saw it or, if it never did, `since`."""
        if version is None:
            return False
        if (agent.id, path) in self._seen:
            return self._seen[agent.id, path] != version
        return path in self.written or version.modified_ns > since * 1e9

    def wrote(self, agent: Span, path: str, version: FileStamp | None, *, unseen: bool) -> None:
        """With `unseen`, the file holds a change of another's that `agent` has still to read."""
        self.written[path] = version
        if not unseen:
            self.saw(agent, path, version)

    async def different_now(self) -> list[str]:
        """Not those that were only touched, or put back. Where nothing can tell, a file counts."""
        before = self._before
        if before is None or not self.written:
            return []
        after = await read_file_states(self._context)
        # A file that was changed and then committed is clean both times.
        moved = [prefix for prefix, head in before.heads.items() if after.heads.get(prefix) != head]
        unknown = (*before.unseen, *after.unseen, *moved, *self.apart)

        def differs(path: str) -> bool:
            file = self._context.settings.workspace / path
            if path in before.files:
                return before.files[path] not in (stamp(file), digest(file))
            return path in after.files or path.startswith(unknown)

        return await asyncio.to_thread(lambda: sorted(map(readable, filter(differs, self.written))))
