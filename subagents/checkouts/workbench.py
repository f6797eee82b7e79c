"""What the tools of one run share: its temporary checkouts, and the files that it changed."""

import asyncio
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from subagents.base.errors import GoferError
from subagents.checkouts.changes import ChangedFiles
from subagents.checkouts.temp_checkout import TempCheckout, check_out
from subagents.core.context import BaseContext
from subagents.core.events import FileProduced
from subagents.git.repository import Repository

_ABANDONED_SECONDS = 24 * 3600


class Workbench:
    def __init__(self, context: BaseContext) -> None:
        self.changes = ChangedFiles(context)
        self.temp_checkouts: dict[str, TempCheckout] = {}
        self._context = context
        self._pinned: dict[str, Repository] = {}
        self._scratch: TemporaryDirectory[str] | None = None
        self._checking_out = asyncio.Lock()

    @property
    def trees(self) -> Path:
        """The folder that holds each throwaway checkout under its mirror's name."""
        assert self._scratch
        return Path(self._scratch.name, "trees")

    async def pinned(self, mirror: Repository) -> Repository:
        """The mirror at the commit that this run first saw, whatever is fetched meanwhile."""
        if mirror.name not in self._pinned:
            self._pinned.setdefault(mirror.name, await mirror.at(mirror.revision or "HEAD"))
        return self._pinned[mirror.name]

    async def check_out(self, mirror: Repository) -> TempCheckout:
        async with self._checking_out:
            if mirror.name not in self.temp_checkouts:
                home = self._context.settings.home
                self._scratch = self._scratch or await asyncio.to_thread(_new_scratch, home)
                tree, git_dir = self.trees / mirror.name, self.trees.with_name(os.urandom(6).hex())
                # An attempt that was stopped may have left half a tree.
                await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
                made = await check_out(await self.pinned(mirror), tree, git_dir)
                self.temp_checkouts[mirror.name] = made
        return self.temp_checkouts[mirror.name]

    async def patch(self, name: str) -> FileProduced:
        """All that the run has changed so far in the mirror `name`, without secrets."""
        checkout, prefix = self.temp_checkouts[name], f"{os.path.normpath(name)}/"
        written = (path for path in self.changes.on_purpose if path.startswith(prefix))
        patch = await checkout.patch([path.removeprefix(prefix) for path in written])
        commit = (checkout.mirror.revision or "")[:7]
        description = f"Changes to {name} at {commit}. Apply them with git apply."
        text = self._context.redact(patch.decode(errors="surrogateescape"))
        if (data := text.encode(errors="surrogateescape")) != patch:
            description += " A secret in it was redacted: put that back first."
        return FileProduced(self._context.span, patch_name(name), description, data)

    async def close(self) -> None:
        """Emit each changed mirror's patch, and delete the checkouts."""
        try:
            for name in self.temp_checkouts:
                try:
                    if (patch := await self.patch(name)).data:
                        self._context.emit(patch)
                except GoferError as error:
                    self._context.span.notice(f"The changes to {name} were not kept: {error}.")
        finally:
            if self._scratch:
                await asyncio.to_thread(self._scratch.cleanup)


def patch_name(mirror: str) -> str:
    return f"{mirror.replace('/', '-')}.patch"


def _new_scratch(home: Path) -> TemporaryDirectory[str]:
    parent = home / "checkouts"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():  # A process that was killed could not clear up.
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(old)
    return TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
