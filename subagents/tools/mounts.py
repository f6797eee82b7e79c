"""What the shell gets to see of a view, worked out by one walk over its files."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from subagents.base.files import Stamp
from subagents.checkouts.temp_checkout import TempCheckout
from subagents.secrets.redaction import is_secret_file
from subagents.tools.view import View, is_under

# Other people's code, too large to walk before every command.
_NOT_WALKED = {"node_modules", "site-packages", "__pycache__"}
# What makes git run a program, or sends it to another folder's configuration.
_GIT_SETTINGS = ("config", "config.worktree", "commondir", "hooks", "modules", "worktrees")
_DEEPEST = 100


class Mounts:
    """Blocks while it walks. Paths that are strings are relative to the workspace."""

    def __init__(self, view: View, temp_checkouts: Mapping[str, TempCheckout]) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.secret_names: set[str] = set()
        # Files that no mount can keep from being created, since they do not exist.
        self.forbidden: list[Path] = []
        self._view, self._temp_checkouts = view, temp_checkouts
        self._hides = view.context.permissions.guard("read_file")
        self._freezes = view.context.permissions.guard("write_file")
        self._marks = {str(path): visible for path, visible in view.marks.items()}
        self._mounts: dict[str, tuple[str, ...]] = {}
        self._borrowed: list[str] = []
        self._hide(".")
        for folder in sorted(path for path in view.marks if view.is_visible(path)):
            if folder == view.root or not view.is_visible(folder.parent):
                self._enter(str(folder), view.relative(folder), must_mount=True)
        for name, checkout in temp_checkouts.items():
            self._enter(str(checkout.folder.path), name, must_mount=True)
            self._borrowed += checkout.borrowing(view.root / name)
        home = view.context.settings.home
        for folder in view.git_dirs:
            is_ours = folder.is_relative_to(view.root) and not folder.is_relative_to(home)
            if is_ours and (folder / "HEAD").is_file():
                self._guard_git(folder, view.relative(folder))
        # Gofer reads its settings from there when it next starts.
        if not os.path.lexists(settings := Path.cwd() / ".env") and view.is_visible(settings):
            self.forbidden.append(settings)

    def arguments(self) -> list[str]:
        """As options of bubblewrap, each folder before what is in it."""
        ordered = sorted((self._view.root / path, how) for path, how in self._mounts.items())
        return [
            *(word for target, how in ordered for word in (*how, str(target))),
            *self._borrowed,
            *(w for at, how in ordered if how == ("--tmpfs",) for w in ("--remount-ro", str(at))),
        ]

    def _hide(self, path: str, is_folder: bool = True) -> bool:
        self._mounts[path] = ("--tmpfs",) if is_folder else ("--ro-bind", os.devnull)
        return True

    def _bind(self, source: str, path: str) -> bool:
        self._mounts[path] = ("--ro-bind" if self._freezes(path) else "--bind", source)
        return True

    def _enter(self, folder: str, path: str, *, must_mount: bool) -> bool:
        """Plan a folder, and tell whether it became a mount point."""
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except FileNotFoundError:
            return False
        except OSError:
            return self._hide(path)
        if path.count("/") > _DEEPEST or self._hides(path):
            return self._hide(path)
        # A mirror's mount point must not be made in the real folder, so that is rebuilt in memory.
        is_rebuilt = any(name != path and is_under(name, path) for name in self._temp_checkouts)
        is_frozen = self._freezes(path)
        for entry in entries:
            child = entry.name if path == "." else f"{path}/{entry.name}"
            try:
                if child not in self._temp_checkouts:
                    # A mount point cannot be renamed, so what it guards stays where it is.
                    must_mount |= self._visit(entry, child, is_rebuilt, is_frozen)
            except FileNotFoundError:
                continue
            except PermissionError:
                return self._hide(path)
        if is_rebuilt:
            return self._hide(path)
        return must_mount and self._bind(folder, path)

    def _visit(self, entry: os.DirEntry[str], path: str, alone: bool, in_frozen: bool) -> bool:
        if entry.is_symlink():
            self.stamps[path] = Stamp.of(entry.stat(follow_symlinks=False))
            if alone:
                self._mounts[path] = ("--symlink", os.readlink(entry))
            return False
        is_folder = entry.is_dir()
        if not self._marks.get(entry.path, True):
            return self._hide(path, is_folder)
        if entry.name == ".git":
            return self._guard_git(Path(entry), path)
        alone = alone or (not in_frozen and self._freezes(path))
        if is_folder and entry.name not in _NOT_WALKED:
            return self._enter(entry.path, path, must_mount=alone)
        is_secret = not is_folder and is_secret_file(entry.name)
        # Through a socket, a program outside would act for the shell.
        if is_secret or not (is_folder or entry.is_file()) or self._hides(path):
            self.secret_names.add(entry.name)
            return self._hide(path, is_folder)
        if not is_folder:
            self.stamps[path] = Stamp.of(entry.stat())
        return alone and self._bind(entry.path, path)

    def _guard_git(self, folder: Path, path: str) -> bool:
        parts = [folder / name for name in _GIT_SETTINGS]
        # A link could be replaced, whatever is mounted where it leads.
        if not folder.is_dir() or any(map(os.path.islink, parts)):
            self._mounts[path] = ("--ro-bind", str(folder))
            return True
        with suppress(OSError):
            (folder / "hooks").mkdir(exist_ok=True)
        for part in parts:
            if part.exists():
                self._mounts[f"{path}/{part.name}"] = ("--ro-bind", str(part))
            elif part.name not in ("modules", "worktrees"):
                self.forbidden.append(part)
        return self._bind(str(folder), path)
