"""The search for repositories in a folder, and for the `.env` files that git would not list."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from subagents.secrets.redaction import is_env_file

DEPENDENCY_FOLDERS = frozenset(
    {
        "node_modules",
        "bower_components",
        "vendor",
        "third_party",
        "Pods",
        "Carthage",
        "site-packages",
        "venv",
        "__pycache__",
        "target",
        "_deps",
        "deps",
        ".venv",
        ".tox",
        ".nox",
        ".cache",
        ".cargo",
        ".gradle",
        ".terraform",
        ".build",
    }
)
# A folder changed this recently could change again within the same tick of the file system's clock.
_SETTLED_NANOSECONDS = 2 * 10**9
# How many folders deep in a repository a `.env` is looked for.
_ENV_DEPTH = 2


@dataclass(frozen=True)
class _FolderListing:
    """What one folder held when it last changed: its subfolders and its `.env` files."""

    changed_ns: int
    is_repository: bool
    folders: tuple[str, ...]
    env_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class DiscoveredPaths:
    """The repositories, unreadable folders and `.env` files that a walk has found."""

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
        self._listings: dict[str, _FolderListing] = {}

    def walk(self) -> DiscoveredPaths:
        """Return what is below the root now. This blocks."""
        discovered = DiscoveredPaths(repositories=[], unreadable=[], env_files=[])
        listings = {}
        settled_before = time.time_ns() - _SETTLED_NANOSECONDS
        pending = [(self._root, 0, max(self._depth, _ENV_DEPTH))]
        while pending:
            folder, depth, max_depth = pending.pop()
            try:
                listing = self._list_folder(folder)
            except FileNotFoundError:
                continue
            except OSError:
                if depth <= self._depth:
                    discovered.unreadable.append(Path(folder))
                continue
            # A folder that has just changed is not cached: it could change again and keep its time.
            if listing.changed_ns < settled_before:
                listings[folder] = listing
            discovered.env_files.extend(listing.env_files)
            if listing.is_repository and depth <= self._depth:
                discovered.repositories.append(Path(folder))
                max_depth = max(max_depth, depth + _ENV_DEPTH)
            if depth < max_depth:
                pending += ((child, depth + 1, max_depth) for child in listing.folders)
        self._listings = listings
        return discovered

    def _list_folder(self, folder: str) -> _FolderListing:
        """Return a folder's listing, from the last walk if the folder has not changed since."""
        changed_ns = os.stat(folder).st_ctime_ns
        cached = self._listings.get(folder)
        if cached and cached.changed_ns == changed_ns:
            return cached
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
        is_bare_repository = ".git" not in entries and {"HEAD", "objects", "refs"} <= entries.keys()
        if is_bare_repository:
            return _FolderListing(changed_ns, is_repository=True, folders=())
        env_files = tuple(entry.path for name, entry in entries.items() if is_env_file(name))
        # A dependency folder is not entered. It counts as a repository only directly under the
        # root, since a team's own repository may be called `vendor` or `target`.
        if folder != self._root and os.path.basename(folder) in DEPENDENCY_FOLDERS:
            is_top_level = os.path.dirname(folder) == self._root
            is_repository = is_top_level and ".git" in entries
            return _FolderListing(changed_ns, is_repository, folders=(), env_files=env_files)
        folders = tuple(
            entry.path
            for name, entry in entries.items()
            if entry.is_dir(follow_symlinks=False)
            and name != ".git"
            and entry.path != self._exclude
        )
        is_repository = ".git" in entries
        return _FolderListing(changed_ns, is_repository, folders, env_files)
