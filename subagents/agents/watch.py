"""Which of the files that a run wrote are really different at its end."""

import asyncio

from subagents.agents.snapshot import Snapshot, digest, stamp, take_snapshot
from subagents.context import Context


class Watch:
    """A file that was only touched, or was put back as it had been, has not changed."""

    def __init__(self, context: Context) -> None:
        self._context, self._beginning = context, asyncio.Lock()
        self._before: Snapshot | None = None

    async def begin(self) -> None:
        """Call before anything may write. A run that never does pays nothing."""
        async with self._beginning:
            self._before = self._before or await take_snapshot(self._context)

    async def changed(self, written: set[str]) -> list[str]:
        """Where the snapshots cannot tell, a written file counts as changed."""
        if (before := self._before) is None or not written:
            return sorted(written)
        after = await take_snapshot(self._context)
        # A file that was changed and then committed is clean both times.
        moved = [prefix for prefix, head in before.heads.items() if after.heads.get(prefix) != head]
        unknown = (*before.unseen, *after.unseen, *moved)

        def differs(path: str) -> bool:
            file = self._context.settings.workspace / path
            if path in before.files:
                return before.files[path] not in (stamp(file), digest(file))
            # A backslash may spell out a name that is not UTF-8.
            return path in after.files or path.startswith(unknown) or "\\" in path

        return await asyncio.to_thread(lambda: sorted(filter(differs, written)))
