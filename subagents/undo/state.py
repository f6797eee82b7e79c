"""All that a checkpoint knows of files and checkouts, and how that is stored."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from subagents.base.errors import GitError
from subagents.base.paths import group_by_folder
from subagents.core.context import BaseContext
from subagents.git.command import as_names
from subagents.git.ignored_files import is_build_output
from subagents.secrets.redaction import is_secret_file
from subagents.undo.copies import CheckpointFolder
from subagents.undo.kept_checkouts import KeptCheckout
from subagents.undo.kept_files import KeptFiles, LostChange, Versions

_GIT_SPOILT = "git can no longer read this repository"


@dataclass
class CheckpointState:
    """The files and checkouts of one checkpoint, from a live run or from a killed run's journal."""

    copies: CheckpointFolder
    files: KeptFiles
    # The keys are the checkouts' folders.
    checkouts: dict[str, KeptCheckout] = field(default_factory=dict)

    @classmethod
    def empty(cls, copies: CheckpointFolder) -> Self:
        return cls(copies, KeptFiles(copies))

    @classmethod
    def from_json(cls, copies: CheckpointFolder, stored: dict[str, Any]) -> Self:
        """Return the state as `to_json` stored it."""
        checkouts = {
            name: KeptCheckout.from_json(copies, name, checkout)
            for name, checkout in stored["checkouts"].items()
        }
        return cls(copies, KeptFiles.from_json(copies, stored), checkouts)

    def to_json(self) -> dict[str, Any]:
        """Return the whole state, for the journal."""
        checkouts = {name: kept.to_json() for name, kept in self.checkouts.items()}
        return self.files.to_json() | {"checkouts": checkouts}

    @property
    def has_changes(self) -> bool:
        return bool(self.files.net_changes() or self._checkout_changes())

    async def record_files(self, changed: Versions, ignored: set[str]) -> Versions:
        """Record and return the files that a write changed, leaving out build output.

        `changed` has the versions from before the write, and `ignored` the paths that git ignores.
        """
        build_output = self._build_output_among(ignored)
        recorded = {path: old for path, old in changed.items() if path not in build_output}
        await self._copy_from_git(recorded)
        await asyncio.to_thread(self.files.note_changes, recorded)
        return recorded

    def _build_output_among(self, ignored: set[str]) -> set[str]:
        """Return the ignored paths that look like build output, unless they are kept already."""
        by_checkout, _ = group_by_folder(ignored, self.checkouts)
        build_output = set()
        for paths in by_checkout.values():
            build_output |= {
                path
                for path_in_checkout, path in paths.items()
                if is_build_output(path_in_checkout)
            }
        return build_output - self.files.left_by_run.keys() - self.files.copied.keys()

    async def _copy_from_git(self, changed: Versions) -> None:
        """Take the earlier version of each changed file that has no copy out of the old index."""
        lacking = self.files.lacking_copies(changed)
        for path in lacking:
            self.files.drop_copy(path)
        # Secret files are skipped: git writes into the `before` folder, whose diff people see.
        not_secret = (path for path in lacking if not is_secret_file(path))
        by_checkout, _ = group_by_folder(not_secret, self.checkouts)
        for name, paths in by_checkout.items():
            prefix = f"--prefix={self.copies.folder / 'before' / name}/"
            with suppress(GitError):
                await self.checkouts[name].git_with_old_index(
                    "checkout-index", "-fqz", prefix, "--stdin", stdin=as_names(paths)
                )
        await asyncio.to_thread(self.files.accept_from_git, lacking)

    async def record_checkout(self, name: str) -> bool:
        """Record where the checkout in the folder `name` stands, and return whether it moved.

        If git can no longer read the checkout, its `.git` is recorded as lost.
        """
        try:
            return await self.checkouts[name].update()
        except GitError:
            self.files.changes[os.path.normpath(f"{name}/.git")] = LostChange(_GIT_SPOILT)
            return True

    async def save(self, context: BaseContext, *, set_owner: bool) -> None:
        """Write the changes to the checkpoint's row. `set_owner` makes the caller its owner."""
        database = await context.database.load()
        from subagents.store.checkpoints import CheckpointRow

        row = CheckpointRow(
            id=self.copies.id, files=self.files.net_changes(), checkouts=self._checkout_changes()
        )
        if set_owner:
            row.guild_id = context.caller.guild_id
            row.user_id = context.caller.user_id
            row.author = context.caller.name
            row.workspace = str(context.settings.workspace)
        await database.write(lambda session: session.merge(row))

    def prune(self) -> None:
        """Delete the copies that no undo needs, or the whole folder if it needs none."""
        if not (self.has_changes or self.copies.removed.exists()):
            self.copies.delete()
            return
        for path in self.files.copied.keys() - self.files.net_changes().keys():
            self.copies.copy_of(path).unlink(missing_ok=True)
        for name in self.checkouts.keys() - self._checkout_changes().keys():
            self.copies.index(name).unlink(missing_ok=True)

    def _checkout_changes(self) -> dict[str, dict[str, Any]]:
        """Return what an undo needs of each checkout that the run has moved."""
        changes = {name: kept.change() for name, kept in self.checkouts.items()}
        return {name: change for name, change in changes.items() if change}
