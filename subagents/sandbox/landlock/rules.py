"""Turning mounts into Landlock's grants.

A grant holds for all that lies below its path, and nothing can be taken back out of it. A folder
with something protected in it is therefore granted entry by entry, and can neither gain nor lose an
entry.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from subagents.sandbox.command import Mount, MountKind


class Grant(IntEnum):
    """What may be done with a path. Each includes those before it."""

    NOTHING = 0
    LIST = 1
    READ = 2
    WRITE = 3


_GRANT_FOR_KIND = {
    MountKind.WRITABLE: Grant.WRITE,
    MountKind.READ_ONLY: Grant.READ,
    MountKind.LISTABLE: Grant.LIST,
}
_DEVICES = ("null", "zero", "full", "random", "urandom")


def grants_for(mounts: Sequence[Mount], temporary: Path) -> list[tuple[str, Grant]]:
    """Return the grants, by real path, that allow no more than `mounts` would show."""
    wanted = _by_real_path(mounts)
    wanted[temporary] = Grant.WRITE
    # For each folder, the most that can be granted on it without exceeding what is wanted below it.
    ceilings: dict[Path, Grant] = {}
    for path, grant in wanted.items():
        # Listing a folder tells nothing of what a hidden file holds.
        ceiling = grant if path.is_dir() else max(grant, Grant.LIST)
        for folder in path.parents:
            ceilings[folder] = min(ceiling, ceilings.get(folder, Grant.WRITE))

    # Landlock keeps a process from reading the memory, variables and files of one outside.
    grants = [("/proc", Grant.READ), *((f"/dev/{name}", Grant.WRITE) for name in _DEVICES)]
    pending = list(wanted.items())
    while pending:
        path, grant = pending.pop()
        ceiling = ceilings.get(path, grant)
        grants.append((str(path), min(grant, ceiling)))
        if ceiling < grant:
            pending += [(entry, grant) for entry in _entries_of(path) if entry not in wanted]
    return [(path, grant) for path, grant in grants if grant is not Grant.NOTHING]


def _by_real_path(mounts: Sequence[Mount]) -> dict[Path, Grant]:
    """Return what the mounts allow for each real file or folder that they are about."""
    wanted: dict[Path, Grant] = {}
    by_target: dict[Path, Mount] = {}
    for mount in mounts:
        if mount.kind is MountKind.LINK:
            continue
        covered = _real_place(mount.target, by_target)
        source = mount.source.resolve() if mount.source else None
        # What a mount would cover is closed, since nothing can be put in its place.
        if covered != source and os.path.lexists(covered):
            wanted[covered] = Grant.NOTHING
        if source:
            wanted[source] = _GRANT_FOR_KIND[mount.kind]
        by_target[mount.target] = mount
    return wanted


def _real_place(target: Path, by_target: dict[Path, Mount]) -> Path:
    """Return the real path of what the mounts so far show at `target`."""
    for folder in target.parents:
        source = by_target[folder].source if folder in by_target else None
        if source:
            return (source / target.relative_to(folder)).resolve()
    return target.resolve()


def _entries_of(folder: Path) -> list[Path]:
    """Return what is in a folder, apart from links, since a grant would follow them."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if not entry.is_symlink()]
    return []
