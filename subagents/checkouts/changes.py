"""The one record of the files that a run changes, by a file tool or through the shell."""

import asyncio
import time

from subagents.base.files import FileStamp
from subagents.base.text import readable
from subagents.checkouts.file_states import FileStates, content_digest, read_file_states, stamp
from subagents.core.context import BaseContext
from subagents.core.events import Span


class ChangedFiles:
    """The files that a run has written, and the version of each that its agents last saw.

    Paths are relative to the workspace.
    """

    def __init__(self, context: BaseContext) -> None:
        self._context = context
        self._begin_lock = asyncio.Lock()
        self.started = time.time()
        # What the run's latest change made of each file; None is a deletion.
        self.written: dict[str, FileStamp | None] = {}
        # A file tool wrote these files, and not a command.
        self.written_by_file_tools: set[str] = set()
        # What the paths in Gofer's own checkouts start with.
        self.own_checkout_prefixes: set[str] = set()
        # The keys are an agent's id and a path.
        self._versions_seen: dict[tuple[str, str], FileStamp | None] = {}
        self._before: FileStates | None = None

    async def begin(self) -> None:
        """Note the state of the files, the first time that this is called.

        Call it before anything may write. A run that never writes then pays nothing.
        """
        async with self._begin_lock:
            self._before = self._before or await read_file_states(self._context)

    def note_seen(self, agent: Span, path: str, version: FileStamp | None) -> None:
        """Note that `agent` has seen this version of a file."""
        self._versions_seen[agent.id, path] = version

    def is_news(self, agent: Span, path: str, version: FileStamp | None, since: float) -> bool:
        """Return whether the file has changed since `agent` saw it.

        `version` is the file's present stamp, or None if it is missing, which is never news. A file
        that the agent never saw is news if the run has written it, or if it was modified after
        `since`, in seconds since the epoch.
        """
        if version is None:
            return False
        if (agent.id, path) in self._versions_seen:
            return self._versions_seen[agent.id, path] != version
        return path in self.written or version.modified_ns > since * 1e9

    def note_written(
        self, agent: Span, path: str, version: FileStamp | None, *, unseen: bool
    ) -> None:
        """Note that `agent` has written a file, which is now at `version`.

        With `unseen`, the file also holds someone else's change that the agent has still to read.
        """
        self.written[path] = version
        if not unseen:
            self.note_seen(agent, path, version)

    async def list_changed_files(self) -> list[str]:
        """Return the written files that differ from how they were when the run began.

        Files that were only touched, or were put back, are left out. A file whose earlier state
        is unknown counts as different.
        """
        before = self._before
        if before is None or not self.written:
            return []
        after = await read_file_states(self._context)
        # Where HEAD has moved, a file may have been changed and committed, and so look clean both
        # before and after.
        with_new_head = [
            prefix for prefix, head in before.heads.items() if after.heads.get(prefix) != head
        ]
        unknown_prefixes = (
            *before.unseen,
            *after.unseen,
            *with_new_head,
            *self.own_checkout_prefixes,
        )

        def differs(path: str) -> bool:
            file = self._context.settings.workspace / path
            if path in before.files:
                return before.files[path] not in (stamp(file), content_digest(file))
            return path in after.files or path.startswith(unknown_prefixes)

        return await asyncio.to_thread(lambda: sorted(map(readable, filter(differs, self.written))))
