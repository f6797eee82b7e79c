"""What the tools of one run share: its temporary checkouts, and the files that it changed."""

import asyncio
import os
import shutil
import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from subagents.base.concurrency import Flights
from subagents.base.errors import CHECK_HOME, GoferError
from subagents.base.text import one_line, shorten
from subagents.checkouts.changes import ChangedFiles
from subagents.checkouts.checkpoint import Checkpoint
from subagents.checkouts.temp_checkout import WHOLE_TREE_FACTOR, TempCheckout, check_out
from subagents.core.context import BaseContext
from subagents.core.events import FileProduced
from subagents.git.filtered_history import copy_without
from subagents.git.layout import layout_of
from subagents.git.repository import Repository
from subagents.permissions import Permissions
from subagents.settings import Settings

_ABANDONED_SECONDS = 24 * 3600


class Workbench:
    def __init__(self, context: BaseContext) -> None:
        self.changes = ChangedFiles(context)
        self.checkpoint = Checkpoint(context)
        self.temp_checkouts: dict[str, TempCheckout] = {}
        self._context = context
        self._pinned: dict[str, Repository] = {}
        self._scratch: TemporaryDirectory[str] | None = None
        self._checking_out = asyncio.Lock()
        self._filtered: dict[Hashable, Path | None] = {}
        self._filtering: Flights[None] = Flights()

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
                git_dir = await self._new_folder()
                tree = self.trees / mirror.name
                # An attempt that was stopped may have left half a tree.
                await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
                made = await check_out(await self.pinned(mirror), tree, git_dir)
                self.temp_checkouts[mirror.name] = made
        return self.temp_checkouts[mirror.name]

    async def filtered_git(
        self, name: str, checkout: Repository, permissions: Permissions
    ) -> Path | None:
        """Its git folder as it first was, without what the rules hide. None if that is nothing."""
        temp, is_hidden = self.temp_checkouts.get(name), permissions.guard("read_file")
        layout = layout_of(temp.folder.git_dir if temp else checkout.path)
        source = temp.mirror if temp else checkout
        prefix, key = "" if name == "." else f"{name}/", (name, permissions.hiding)

        async def make() -> None:
            copy = await self._new_folder()
            slow = replace(source, timeout=source.timeout * WHOLE_TREE_FACTOR)
            made = await copy_without(
                lambda it: is_hidden(prefix + it), checkout, layout, slow, copy
            )
            self._filtered[key] = copy if made else None

        if key not in self._filtered:
            await self._filtering.share(key, make)
        return self._filtered[key]

    async def patch(self, name: str) -> FileProduced:
        """All that the run has changed so far in the mirror `name`. It is not redacted."""
        checkout, prefix = self.temp_checkouts[name], f"{os.path.normpath(name)}/"
        written = (path for path in self.changes.on_purpose if path.startswith(prefix))
        patch, left_out = await checkout.patch([path.removeprefix(prefix) for path in written])
        if left_out:
            names = shorten(one_line(", ".join(left_out)), 200)
            self._context.span.notice(f"The patch of {name} leaves out secret files: {names}.")
        commit = (checkout.mirror.revision or "")[:7]
        description = f"Changes to {name} at {commit}. Apply them with git apply."
        return FileProduced(self._context.span, patch_name(name), description, patch)

    async def close(self) -> None:
        """Emit each changed mirror's patch, and delete the checkouts."""
        try:
            await self.checkpoint.close()
            for name in self.temp_checkouts:
                try:
                    if (patch := await self.patch(name)).data:
                        self._context.emit(patch)
                except GoferError as error:
                    self._context.span.notice(f"The changes to {name} were not kept: {error}.")
        finally:
            if self._scratch:
                await asyncio.to_thread(self._scratch.cleanup)

    async def _new_folder(self) -> Path:
        """A path that is gone with the run."""
        made = self._scratch or await asyncio.to_thread(_new_scratch, self._context.settings.home)
        self._scratch = self._scratch or made
        if made is not self._scratch:
            made.cleanup()
        return Path(self._scratch.name, os.urandom(6).hex())


def patch_name(mirror: str) -> str:
    return f"{mirror.replace('/', '-')}.patch"


def save_patch(settings: Settings, run: str, patch: FileProduced) -> Path:
    path = settings.home / "patches" / f"{run}-{patch.name}"
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(patch.data)
    except OSError as error:
        raise GoferError(f"Cannot save the patch ({error.strerror}). {CHECK_HOME}") from None
    return path


def _new_scratch(home: Path) -> TemporaryDirectory[str]:
    parent = home / "checkouts"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():  # A process that was killed could not clear up.
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(old)
    return TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
