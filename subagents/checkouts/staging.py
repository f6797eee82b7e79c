"""The staging of changed files as their owner's git would, leaving unfit ones out."""

import asyncio
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.files import read_regular
from subagents.base.text import listed, one_line, shorten
from subagents.git import lfs
from subagents.git.attributes import (
    add_to_index,
    ids_on_disk,
    read_filters,
    remove_from_index,
    require_filters,
    runnable_filters,
    stage_entries,
    staged_changes,
    unstage,
    unstage_unedited,
    went_through_filter,
)
from subagents.git.command import Git
from subagents.git.queries import tracked_paths
from subagents.git.raw_diff import ABSENT, RawEntry
from subagents.git.secret_files import harmless_on_disk
from subagents.secrets.redaction import is_secret_file

# GitHub warns of a file of this size, and refuses one of twice as much.
LARGEST_FILE = 50_000_000

# This maps the path of a file to the reason why it is in no commit and no patch.
LeftOut = dict[str, str]


def describe_left_out(left_out: Mapping[str, str]) -> str:
    """Return a sentence that names the files and the reasons, or nothing if there are none."""
    by_reason = defaultdict(list)
    for path, reason in sorted(left_out.items()):
        by_reason[reason].append(path)
    parts = [f"{listed(paths, 200)} ({reason})" for reason, paths in by_reason.items()]
    return f"Left out of commits, patches and test runs: {'; '.join(parts)}." if parts else ""


@dataclass(frozen=True)
class StagingArea:
    """The index of `git`, into which files from its working tree `folder` are staged."""

    git: Git
    folder: Path
    # This folder takes the content of the files in Git LFS.
    lfs_store: Path

    async def add(
        self,
        paths: Collection[str],
        bases: Sequence[str],
        former_filters: Mapping[str, str] | None = None,
        staged: Collection[RawEntry] = (),
    ) -> LeftOut:
        """Stage `paths` as they are on disk, and return those that are left out.

        A file that is unedited since one of the commits `bases` keeps that commit's version.
        `former_filters` gives, by path, filters that a file still needs even if the attributes no
        longer name them. `staged` are entries of the owner's index, which are taken in place of
        the files on disk.
        """
        removed_by_owner = {entry.path for entry in staged if entry.mode == ABSENT}
        on_disk, deleted = await asyncio.to_thread(self._stat_paths, set(paths) - removed_by_owner)
        regular = {path for path, file_stat in on_disk.items() if stat.S_ISREG(file_stat.st_mode)}
        current_filters = await read_filters(self.git, regular)
        former = {path: name for path, name in (former_filters or {}).items() if path in regular}
        filters = current_filters | former
        left_out = await asyncio.to_thread(self._find_unfit, on_disk, filters)
        named_like_secrets = set(filter(is_secret_file, on_disk))
        harmless = await harmless_on_disk(self.git, self.folder, named_like_secrets)
        left_out |= dict.fromkeys(named_like_secrets - harmless, "a secret file")

        await remove_from_index(self.git, [*deleted, *removed_by_owner])
        fit = on_disk.keys() - left_out.keys()
        # A harmless file was judged as it is on disk, so it is taken from there.
        may_be_copied = fit - harmless
        fit_and_staged = [entry for entry in staged if entry.path in may_be_copied]
        from_disk = fit - await self._copy_owners_staged(fit_and_staged, filters)
        await add_to_index(self.git, from_disk - filters.keys())
        needed_filters = {path: filters[path] for path in from_disk & filters.keys()}
        left_out |= await self._add_filtered(needed_filters, current_filters)

        added = from_disk - left_out.keys()
        for base in bases:
            await unstage_unedited(self.git, self.folder, base, added, filters)
        left_out_files = sorted(regular & left_out.keys())
        if bases and left_out_files:
            left_out |= await self._keep_old_halves_of_moves(bases[0], left_out_files, filters)
        return left_out

    async def _add_filtered(self, needed: Mapping[str, str], current: Mapping[str, str]) -> LeftOut:
        """Stage each path through its `needed` filter, and return those left out.

        `current` are the filters that the attributes name now.
        """
        left_out = {}
        paths_by_filter = defaultdict(list)
        for path, name in needed.items():
            if name == current.get(path):
                paths_by_filter[name].append(path)
            else:
                left_out[path] = f"it would lose the filter {_short_name(name)}"
        for name, paths in paths_by_filter.items():
            reason = await self._add_through_filter(name, paths)
            if reason:
                left_out |= dict.fromkeys(paths, reason)
        return left_out

    async def _copy_owners_staged(
        self, entries: list[RawEntry], filters: Mapping[str, str]
    ) -> set[str]:
        """Stage the owner's entries as they are, and return their paths.

        An entry that has a filter is skipped unless it is known to have gone through it.
        """
        usable_entries = [
            entry
            for entry in entries
            if entry.path not in filters
            or await went_through_filter(self.git, self.folder, filters[entry.path], entry)
        ]
        await stage_entries(self.git, usable_entries)
        return {entry.path for entry in usable_entries}

    async def _keep_old_halves_of_moves(
        self, base: str, left_out: list[str], filters: Mapping[str, str]
    ) -> LeftOut:
        """Unstage each deletion since `base` that may be a move to one of the `left_out` files.

        A deleted file may have been moved if a new one has its name, its content or its filter.
        Return the deletions that were unstaged.
        """
        changes = await staged_changes(self.git, base)
        deletions = [entry for entry in changes if entry.mode == ABSENT]
        if not deletions:
            return {}
        tracked = set(await tracked_paths(self.git))
        new_files = [
            path
            for path in left_out
            if path not in tracked and os.access(self.folder / path, os.R_OK)
        ]
        names = set(map(os.path.basename, new_files))
        contents = set(await ids_on_disk(self.git, new_files))
        new_filters = {filters[path] for path in new_files if path in filters}
        old_filters = await read_filters(self.git, [entry.path for entry in deletions])
        old_halves = [
            entry
            for entry in deletions
            if os.path.basename(entry.path) in names
            or entry.old_id in contents
            or old_filters.get(entry.path) in new_filters
        ]
        await unstage(self.git, old_halves)
        return {entry.path: "its deletion may be half of a move" for entry in old_halves}

    async def _add_through_filter(self, name: str, paths: list[str]) -> str | None:
        """Stage `paths` through the filter `name`. Return the reason if that cannot be done."""
        short_name = _short_name(name)
        options = require_filters([name])
        if name == lfs.FILTER:
            if not lfs.is_installed():
                return "it belongs in Git LFS, and git-lfs is not installed where Gofer runs"
            options += lfs.filter_options(self.lfs_store)
        elif name not in await runnable_filters(self.git):
            return f"any change needs the filter {short_name}, which Gofer does not run"
        try:
            await add_to_index(self.git, paths, options)
        except GitError as error:
            return f"its filter {short_name} failed: {error}"
        return None

    def _stat_paths(self, paths: Collection[str]) -> tuple[dict[str, os.stat_result], list[str]]:
        """Return the stat of each path that is on disk, and the paths that are gone.

        A path behind a symbolic link counts as gone.
        """
        root = os.path.realpath(self.folder)

        @cache
        def is_behind_link(parent: str) -> bool:
            return os.path.realpath(f"{root}/{parent}") != os.path.normpath(f"{root}/{parent}")

        on_disk = {}
        for path in paths:
            if os.path.lexists(f"{root}/{path}") and not is_behind_link(os.path.dirname(path)):
                on_disk[path] = os.lstat(f"{root}/{path}")
        return on_disk, [path for path in paths if path not in on_disk]

    def _find_unfit(
        self, on_disk: Mapping[str, os.stat_result], filters: Mapping[str, str]
    ) -> LeftOut:
        """Return the files that must not be committed, each with the reason."""
        reasons = {
            path: self._why_unfit(path, file_stat, is_in_lfs=filters.get(path) == lfs.FILTER)
            for path, file_stat in on_disk.items()
        }
        return {path: reason for path, reason in reasons.items() if reason}

    def _why_unfit(self, path: str, file_stat: os.stat_result, *, is_in_lfs: bool) -> str | None:
        """Return the reason why a file must not be committed, or None if it may be."""
        file = self.folder / path
        if path.endswith("/"):  # Git lists a nested repository as a folder, not by its files.
            return "a repository of its own"
        if stat.S_ISLNK(file_stat.st_mode) or stat.S_ISDIR(file_stat.st_mode):
            return None
        if not (stat.S_ISREG(file_stat.st_mode) and os.access(file, os.R_OK)):
            return "it cannot be read"
        if not is_in_lfs:
            return f"over {LARGEST_FILE // 10**6} MB" if file_stat.st_size > LARGEST_FILE else None
        start = read_regular(file, lfs.MAX_POINTER_BYTES) or b""
        is_edited_pointer = lfs.POINTER_START in start and not lfs.parse_pointer(start)
        if is_edited_pointer:
            return "what was edited is its Git LFS pointer; the content is not in this checkout"
        return None


def _short_name(filter_name: str) -> str:
    """Return a filter's name, which the repository chose, cut to fit in a message."""
    return shorten(one_line(filter_name), 40)
