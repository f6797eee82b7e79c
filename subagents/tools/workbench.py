"""What the tools of one run share: its throwaway checkouts, and who has seen which file."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from subagents.context import Context
from subagents.errors import GoferError
from subagents.events import FileProduced
from subagents.git.repository import Repository
from subagents.secrets.files import learn_env_secrets
from subagents.tools.throwaway import Throwaway, check_out
from subagents.tools.versions import Versions

_ABANDONED_SECONDS = 24 * 3600


class Workbench:
    def __init__(self, context: Context) -> None:
        self.versions = Versions()
        self.throwaways: dict[str, Throwaway] = {}
        # The files that the file tools wrote, by mirror.
        self.edited: dict[str, set[str]] = {}
        self.started = time.time()
        self._context = context
        self._pinned: dict[str, Repository] = {}
        self._scratch: TemporaryDirectory[str] | None = None
        self._checking_out = asyncio.Lock()
        self._knows_secrets = False

    @property
    def changed(self) -> bool:
        """Whether the run has written anything."""
        return bool(self.versions.written)

    @property
    def trees(self) -> Path:
        """The folder that holds each throwaway checkout under its mirror's name."""
        assert self._scratch
        return Path(self._scratch.name, "trees")

    async def learn_secrets(self) -> None:
        if not self._knows_secrets:
            await learn_env_secrets(self._context)
            self._knows_secrets = True

    async def pinned(self, mirror: Repository) -> Repository:
        """The mirror at the commit that this run first saw, whatever is fetched meanwhile."""
        if mirror.name not in self._pinned:
            self._pinned.setdefault(mirror.name, await mirror.at(mirror.revision or "HEAD"))
        return self._pinned[mirror.name]

    async def check_out(self, mirror: Repository) -> Throwaway:
        async with self._checking_out:
            if mirror.name not in self.throwaways:
                home = self._context.settings.home
                self._scratch = self._scratch or await asyncio.to_thread(_new_scratch, home)
                tree, git_dir = self.trees / mirror.name, self.trees.with_name(os.urandom(6).hex())
                # An attempt that was stopped may have left half a tree.
                await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
                made = await check_out(await self.pinned(mirror), tree, git_dir)
                self.throwaways[mirror.name] = made
        return self.throwaways[mirror.name]

    async def close(self) -> None:
        try:
            for name, throwaway in self.throwaways.items():
                try:
                    self._deliver(throwaway, await throwaway.patch(self.edited.get(name, ())))
                except GoferError as error:
                    self._context.span.notice(f"The changes to {name} were not kept: {error}.")
        finally:
            if self._scratch:
                await asyncio.to_thread(self._scratch.cleanup)

    def _deliver(self, throwaway: Throwaway, patch: bytes) -> None:
        if not patch:
            return
        name, commit = throwaway.mirror.name, (throwaway.mirror.revision or "")[:7]
        description = f"Changes to {name} at {commit}. Apply them with git apply."
        text = self._context.engine.redact(patch.decode(errors="surrogateescape"))
        if (data := text.encode(errors="surrogateescape")) != patch:
            description += " A secret in it was redacted: put that back first."
        file = f"{name.replace('/', '-')}.patch"
        self._context.emit(FileProduced(self._context.span, file, description, data))


@asynccontextmanager
async def open_workbench(context: Context) -> AsyncIterator[Context]:
    """The context for a run's tools. Within another such block it changes nothing.

    However the block ends, each changed mirror's patch is emitted and its checkout deleted.
    """
    if context.workbench:
        yield context
        return
    workbench = Workbench(context)
    try:
        yield replace(context, workbench=workbench)
    finally:
        await workbench.close()


def _new_scratch(home: Path) -> TemporaryDirectory[str]:
    parent = home / "checkouts"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():  # A process that was killed could not clear up.
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(old)
    return TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
