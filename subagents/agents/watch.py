"""Which files a run changed."""

import asyncio
import os

from subagents.agents.project import prefix_of
from subagents.agents.snapshot import Snapshot, digest, stamp, take_snapshot
from subagents.context import Context
from subagents.errors import GitError
from subagents.text import readable


class Watch:
    """What a run really changed, through the shell too. A run that never writes pays nothing."""

    def __init__(self, context: Context) -> None:
        self._context, self._beginning = context, asyncio.Lock()
        self._before: Snapshot | None = None

    async def begin(self) -> None:
        """Call before anything may write."""
        async with self._beginning:
            self._before = self._before or await take_snapshot(self._context)

    async def changed(self, written: set[str]) -> tuple[list[str], list[str]]:
        """The changed paths, and what could not be checked. `written` is what the tools report."""
        if (before := self._before) is None:
            return sorted(written), []
        workspace = self._context.settings.workspace
        after = await take_snapshot(self._context)
        unseen = (*before.unseen, *after.unseen)
        gaps = sorted({*before.gaps, *after.gaps})
        candidates = {*before.files, *after.files, *await self._committed(before, after, gaps)}

        def differs(path: str) -> bool:
            was = before.files.get(path)
            if was is None:
                return not (gaps and path.startswith(unseen))
            return was not in (stamp(workspace / path), digest(workspace / path))

        found = await asyncio.to_thread(lambda: set(filter(differs, candidates)))
        found |= {path for path in written if gaps or path.startswith(unseen)}
        return sorted(map(readable, found)), gaps

    async def _committed(self, before: Snapshot, after: Snapshot, gaps: list[str]) -> list[str]:
        """A file that was changed and then committed is clean both times."""
        paths = []
        for repository in self._context.scope.repositories:
            old, new = before.heads.get(repository.name), after.heads.get(repository.name)
            if old is None or not new or old == new:
                continue
            command, *commits = ("diff-tree", old, new) if old else ("ls-tree", new)
            try:
                output = await repository.git(command, "-r", "-z", "--name-only", *commits)
            except GitError:
                gaps.append(repository.name)
                continue
            prefix = prefix_of(repository, self._context.settings.workspace)
            paths += [prefix + path for path in os.fsdecode(output.stdout).split("\0")[:-1]]
        return paths
