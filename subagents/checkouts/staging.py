"""Staging changed files as their owner's git would, or leaving them out with a reason."""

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
    filters_of,
    ids_on_disk,
    remove_from_index,
    require_filters,
    runnable_filters,
    staged_changes,
    unstage,
    unstage_unedited,
    went_through_filter,
)
from subagents.git.command import Git, as_names
from subagents.git.queries import tracked_paths
from subagents.git.raw_diff import ABSENT, RawEntry
from subagents.secrets.redaction import is_secret_file

# GitHub warns of a file of this size, and refuses one of twice as much.
LARGEST_FILE = 50_000_000

# By path, why a file is in no commit and no patch.
LeftOut = dict[str, str]

_ADD = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")


def describe_left_out(left_out: Mapping[str, str]) -> str:
    """Return a sentence that names the files and the reasons, or nothing if there are none."""
    by_reason = defaultdict(list)
    for path, reason in sorted(left_out.items()):
        by_reason[reason].append(path)
    parts = [f"{listed(paths, 200)} ({reason})" for reason, paths in by_reason.items()]
    return f"Left out of commits, patches and test runs: {'; '.join(parts)}." if parts else ""


@dataclass(frozen=True)
class Staging:
    """The index of `git`, whose working tree is `folder`."""

    git: Git
    folder: Path
    # Takes the content of the files in Git LFS.
    lfs_store: Path

    async def add(
        self,
        paths: Collection[str],
        bases: Sequence[str],
        former_filters: Mapping[str, str] | None = None,
        staged: Collection[RawEntry] = (),
    ) -> LeftOut:
        """Stage `paths` as they are on disk, and return those that are left out.

        A file that is as one of the commits `bases` has it stays so. `former_filters` count also
        where the attributes no longer name them. `staged` is what the owner's own index has for
        some of the paths, which goes before the disk.
        """
        untracked = {entry.path for entry in staged if entry.mode == ABSENT}
        found, deleted = await asyncio.to_thread(self._look_at, set(paths) - untracked)
        regular = {path for path, facts in found.items() if stat.S_ISREG(facts.st_mode)}
        named = await filters_of(self.git, regular)
        former = {path: name for path, name in (former_filters or {}).items() if path in regular}
        filters = named | former
        left_out = await asyncio.to_thread(self._unfit, found, filters)

        await remove_from_index(self.git, [*deleted, *untracked])
        fit = found.keys() - left_out.keys()
        from_disk = fit - await self._take_staged([it for it in staged if it.path in fit], filters)
        await self._update(_ADD, from_disk - filters.keys())
        by_filter = defaultdict(list)
        for path in from_disk & filters.keys():
            if filters[path] == named.get(path):
                by_filter[filters[path]].append(path)
            else:
                left_out[path] = f"it would lose the filter {_shown(filters[path])}"
        for name, filtered in by_filter.items():
            reason = await self._add_through(name, filtered)
            if reason:
                left_out |= dict.fromkeys(filtered, reason)
        for base in bases:
            await unstage_unedited(
                self.git, self.folder, base, from_disk - left_out.keys(), filters
            )
        if bases and (unstaged := sorted(regular & left_out.keys())):
            left_out |= await self._keep_old_halves_of_moves(bases[0], unstaged, filters)
        return left_out

    async def _update(self, command: Sequence[str], paths: Collection[str]) -> None:
        if paths:
            await self.git(*command, stdin=as_names(sorted(paths)))

    async def _take_staged(self, entries: list[RawEntry], filters: Mapping[str, str]) -> set[str]:
        """Stage the entries as they are, and return their paths. A filter must have had its say."""
        taken = [
            entry
            for entry in entries
            if entry.path not in filters
            or await went_through_filter(self.git, self.folder, filters[entry.path], entry)
        ]
        lines = [f"{entry.mode} {entry.id}\t{entry.path}" for entry in taken]
        await self._update(("update-index", "-z", "--index-info"), lines)
        return {entry.path for entry in taken}

    async def _keep_old_halves_of_moves(
        self, base: str, left_out: list[str], filters: Mapping[str, str]
    ) -> LeftOut:
        """Take back each deletion of a file that may have been moved to one that is left out."""
        deletions = [it for it in await staged_changes(self.git, base) if it.mode == ABSENT]
        if not deletions:
            return {}
        tracked = set(await tracked_paths(self.git))
        new = [it for it in left_out if it not in tracked and os.access(self.folder / it, os.R_OK)]
        names = set(map(os.path.basename, new))
        contents = set(await ids_on_disk(self.git, new))
        new_filters = {filters[path] for path in new if path in filters}
        old_filters = await filters_of(self.git, [entry.path for entry in deletions])
        moved = [
            entry
            for entry in deletions
            if os.path.basename(entry.path) in names
            or entry.old_id in contents
            or old_filters.get(entry.path) in new_filters
        ]
        await unstage(self.git, moved)
        return {entry.path: "its deletion may be half of a move" for entry in moved}

    async def _add_through(self, name: str, paths: list[str]) -> str | None:
        """Stage `paths` through the filter `name`. Return the reason if that cannot be done."""
        shown = _shown(name)
        options = require_filters([name])
        if name == lfs.FILTER:
            if not lfs.is_installed():
                return "it belongs in Git LFS, and git-lfs is not installed where Gofer runs"
            options += lfs.filter_options(self.lfs_store)
        elif name not in await runnable_filters(self.git):
            return f"any change needs the filter {shown}, which Gofer does not run"
        try:
            await self.git(*options, *_ADD, stdin=as_names(paths))
        except GitError as error:
            return f"its filter {shown} failed: {error}"
        return None

    def _look_at(self, paths: Collection[str]) -> tuple[dict[str, os.stat_result], list[str]]:
        """Return the facts of the paths that are on disk, and the paths that are gone."""
        root = os.path.realpath(self.folder)

        @cache
        def is_behind_link(parent: str) -> bool:
            return os.path.realpath(f"{root}/{parent}") != os.path.normpath(f"{root}/{parent}")

        found = {}
        for path in paths:
            if os.path.lexists(f"{root}/{path}") and not is_behind_link(os.path.dirname(path)):
                found[path] = os.lstat(f"{root}/{path}")
        return found, [path for path in paths if path not in found]

    def _unfit(self, found: Mapping[str, os.stat_result], filters: Mapping[str, str]) -> LeftOut:
        reasons = {
            path: self._why_unfit(path, facts, is_in_lfs=filters.get(path) == lfs.FILTER)
            for path, facts in found.items()
        }
        return {path: reason for path, reason in reasons.items() if reason}

    def _why_unfit(self, path: str, facts: os.stat_result, *, is_in_lfs: bool) -> str | None:
        file = self.folder / path
        if is_secret_file(path):
            return "a secret file"
        if path.endswith("/"):
            return "a repository of its own"
        if stat.S_ISLNK(facts.st_mode) or stat.S_ISDIR(facts.st_mode):
            return None
        if not (stat.S_ISREG(facts.st_mode) and os.access(file, os.R_OK)):
            return "it cannot be read"
        if not is_in_lfs:
            return f"over {LARGEST_FILE // 10**6} MB" if facts.st_size > LARGEST_FILE else None
        start = read_regular(file, lfs.MAX_POINTER_BYTES) or b""
        if lfs.POINTER_START in start and not lfs.parse_pointer(start):
            return "what was edited is its Git LFS pointer; the content is not in this checkout"
        return None


def _shown(filter_name: str) -> str:
    return shorten(one_line(filter_name), 40)
