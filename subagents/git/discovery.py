"""Finding the repositories in a folder, and the `.env` files that git would not list."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from subagents.secrets.redaction import is_env_file

DEPENDENCY_FOLDERS = frozenset(
    {
        *("node_modules", "bower_components", "vendor", "third_party", "Pods", "Carthage"),
        *("site-packages", "venv", "__pycache__", "target", "_deps", "deps"),
        *(".venv", ".tox", ".nox", ".cache", ".cargo", ".gradle", ".terraform", ".build"),
    }
)
# A folder changed this recently could change again within the same tick of the file system's clock.
_SETTLED_NANOSECONDS = 2 * 10**9
# How many folders deep in a repository a `.env` is looked for.
_ENV_DEPTH = 2


@dataclass(frozen=True)
class _Listing:
    changed: int
    is_repository: bool
    folders: tuple[str, ...]
    env_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Found:
    repositories: list[Path]
    unreadable: list[Path]
    env_files: list[str]


class Discovery:
    """Walks `root`, listing again only the folders that changed since the last walk.

    Symlinks are not followed: one that stays inside leads to a folder that is found anyway.
    """

    def __init__(self, root: Path, depth: int, exclude: Path) -> None:
        self._root = str(root)
        self._depth = depth
        self._exclude = str(exclude)
        self._listings: dict[str, _Listing] = {}

    def walk(self) -> Found:
        found = Found([], [], [])
        listings = {}
        settled = time.time_ns() - _SETTLED_NANOSECONDS
        pending = [(self._root, 0, max(self._depth, _ENV_DEPTH))]
        while pending:
            folder, depth, deepest = pending.pop()
            try:
                listing = self._list(folder)
            except FileNotFoundError:
                continue
            except OSError:
                if depth <= self._depth:
                    found.unreadable.append(Path(folder))
                continue
            if listing.changed < settled:
                listings[folder] = listing
            found.env_files.extend(listing.env_files)
            if listing.is_repository and depth <= self._depth:
                found.repositories.append(Path(folder))
                deepest = max(deepest, depth + _ENV_DEPTH)
            if depth < deepest:
                pending += ((child, depth + 1, deepest) for child in listing.folders)
        self._listings = listings
        return found

    def _list(self, folder: str) -> _Listing:
        changed = os.stat(folder).st_ctime_ns
        known = self._listings.get(folder)
        if known and known.changed == changed:
            return known
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
        if ".git" not in entries and {"HEAD", "objects", "refs"} <= entries.keys():
            return _Listing(changed, is_repository=True, folders=())
        env_files = tuple(entry.path for name, entry in entries.items() if is_env_file(name))
        # A team's own repository may be called `vendor` or `target`; what lies below one is not.
        if folder != self._root and os.path.basename(folder) in DEPENDENCY_FOLDERS:
            is_top_level = os.path.dirname(folder) == self._root
            return _Listing(changed, is_top_level and ".git" in entries, (), env_files)
        folders = tuple(
            entry.path
            for name, entry in entries.items()
            if entry.is_dir(follow_symlinks=False)
            and name != ".git"
            and entry.path != self._exclude
        )
        return _Listing(changed, ".git" in entries, folders, env_files)
