"""What the shell gets to see of a view, worked out by one walk over its files."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from subagents.base.files import FileStamp
from subagents.base.paths import is_under
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.git.checkout import Checkout
from subagents.git.ignored_files import NOT_WALKED
from subagents.git.layout import layout_of
from subagents.git.repository import Repository
from subagents.secrets.redaction import is_secret_file
from subagents.tools.view import View

# What makes git run a program, or sends it to another folder's configuration.
_OTHER_CHECKOUTS = ("modules", "worktrees")
_GIT_SETTINGS = ("config", "config.worktree", "commondir", "hooks", *_OTHER_CHECKOUTS)
_DEEPEST = 100


class Mounts:
    """Blocks while it walks. Paths that are strings are relative to the workspace."""

    def __init__(
        self,
        view: View,
        own: Mapping[str, OwnCheckout],
        *,
        read_only: bool = False,
        sandboxed: bool = True,
    ) -> None:
        self.stamps: dict[str, FileStamp] = {}
        # The names in each folder that was walked.
        self.folders: dict[str, list[str]] = {}
        # Every folder with a `.git`, submodules and nested clones too.
        self.checkouts: dict[str, Repository] = {}
        # Where each file or folder really is that a rule keeps from being written.
        self.guarded: dict[str, str] = {}
        self.secret_names: set[str] = set()
        # Files that no mount can keep from being created, since they do not exist.
        self.forbidden: list[Path] = []
        self._view = view
        self._own = own
        self._read_only = read_only
        self._sandboxed = sandboxed
        self._hides = view.context.permissions.guard("read_file")
        self._may_hide_below = view.context.permissions.may_hide_below
        self._freezes = view.context.permissions.guard("write_file")
        self._marks = {str(path): visible for path, visible in view.marks.items()}
        self._marks |= {str(bare.path): False for bare in view.mirrors.values()}
        self._mounts: dict[str, tuple[str, ...]] = {}
        self._borrowed: dict[str, list[str]] = {}
        self._hide(".")
        for folder in sorted(path for path in view.marks if view.is_visible(path)):
            is_top = folder == view.root or not view.is_visible(folder.parent)
            if is_top and self._marks[str(folder)]:
                self._enter(str(folder), view.relative(folder), must_mount=True)
        for name, checkout in own.items():
            self._enter(str(checkout.path), name, must_mount=True)
            if not self._hides(name):
                self.checkouts[name] = checkout.git
                self._borrowed[name] = checkout.git.borrowing(view.root / name)
        home = view.context.settings.home
        for folder in view.git_dirs:
            is_ours = folder.is_relative_to(view.root) and not folder.is_relative_to(home)
            if is_ours and (folder / "HEAD").is_file() and not self._hides(view.relative(folder)):
                self._guard_git(folder, view.relative(folder))
        # Gofer reads its settings from there when it next starts.
        settings = Path.cwd() / ".env"
        if not os.path.lexists(settings) and view.is_visible(settings):
            self.forbidden.append(settings)

    def arguments(self) -> list[str]:
        """As options of bubblewrap, each folder before what is in it."""
        ordered = sorted((self._view.root / path, how) for path, how in self._mounts.items())
        return [
            *(word for target, how in ordered for word in (*how, str(target))),
            *(word for words in self._borrowed.values() for word in words),
            *(w for at, how in ordered if how == ("--tmpfs",) for w in ("--remount-ro", str(at))),
        ]

    def freeze(self, paths: Iterable[str]) -> None:
        self._mounts |= {path: ("--ro-bind", str(self._view.root / path)) for path in paths}

    def shows_git_of(self, name: str) -> bool:
        """A `.git` that is a file can point anywhere."""
        view = self._view
        folder = self._git_dirs(name)[0]
        is_shown = folder in view.git_dirs or view.is_visible(folder)
        return name in self._own or (is_shown and folder.is_relative_to(view.root))

    def replace_git(self, copies: Mapping[str, Path | None]) -> None:
        """Show each copy, read only, in the place of a checkout's git folder; for None, nothing."""
        view = self._view
        dirs = {name: self._git_dirs(name) for name in self.checkouts if self.shows_git_of(name)}
        for name in copies:
            self._borrowed.pop(name, None)
            for path in (view.relative(it) for it in dirs[name] if it.is_relative_to(view.root)):
                self._hide(path)
                for part in _GIT_SETTINGS:
                    self._mounts.pop(f"{path}/{part}", None)
        shown = {dirs[name][0]: copy for name, copy in copies.items() if copy}
        for own, _ in dirs.values():
            if own in shown:
                self._mounts[view.relative(own)] = ("--ro-bind", str(shown[own]))
            # Submodules and linked worktrees keep their git folders inside another.
            outer = next((folder for folder in own.parents if folder in shown), None)
            if outer:
                (shown[outer] / own.relative_to(outer)).mkdir(parents=True, exist_ok=True)
                self._mounts.setdefault(view.relative(own), ("--ro-bind", str(own)))

    def _git_dirs(self, name: str) -> tuple[Path, Path]:
        """Its own, and the one with its objects, as the shell sees them."""
        if name in self._own:
            return (self._view.root / name / ".git",) * 2
        layout = layout_of(self.checkouts[name].path)
        return layout.git_dir.resolve(), layout.common_dir.resolve()

    def _hide(self, path: str, is_folder: bool = True) -> bool:
        self._mounts[path] = ("--tmpfs",) if is_folder else ("--ro-bind", os.devnull)
        return True

    def _bind(self, source: str, path: str) -> bool:
        is_writable = not (self._read_only or self._freezes(path))
        self._mounts[path] = ("--bind" if is_writable else "--ro-bind", source)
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
        self.folders[path] = [entry.name for entry in entries]
        # A mirror's mount point must not be made in the real folder, so that is rebuilt in memory.
        is_rebuilt = any(name != path and is_under(name, path) for name in self._own)
        is_frozen = self._freezes(path)
        for entry in entries:
            child = entry.name if path == "." else f"{path}/{entry.name}"
            try:
                if child not in self._own:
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
        if not in_frozen and self._freezes(path) and not _is_foreign(path.rpartition("/")[0]):
            self.guarded[path] = entry.path
        if entry.name == ".git":
            self._found_checkout(Path(entry).parent, os.path.dirname(path) or ".")
        if entry.is_symlink():
            self.stamps[path] = FileStamp.of(entry.stat(follow_symlinks=False))
            if alone:
                self._mounts[path] = ("--symlink", os.readlink(entry))
            return False
        is_folder = entry.is_dir()
        if not self._marks.get(entry.path, True):
            return self._hide(path, is_folder)
        if entry.name == ".git" and not self._hides(path):
            return self._guard_git(Path(entry), path)
        alone = alone or path in self.guarded
        if is_folder and (entry.name not in NOT_WALKED or self._may_hide_below(path)):
            return self._enter(entry.path, path, must_mount=alone)
        is_secret = not is_folder and is_secret_file(entry.name) and not _is_foreign(path)
        # Through a socket, a program outside would act for the shell.
        if is_secret or not (is_folder or entry.is_file()) or self._hides(path):
            self.secret_names.add(entry.name)
            if is_secret and not self._sandboxed:  # Nothing hides it, so undo has to cover it.
                self.stamps[path] = FileStamp.of(entry.stat())
            return self._hide(path, is_folder)
        if not is_folder:
            self.stamps[path] = FileStamp.of(entry.stat())
        return alone and self._bind(entry.path, path)

    def _found_checkout(self, folder: Path, name: str) -> None:
        settings = self._view.context.settings
        self.checkouts[name] = Checkout(
            name=name, path=folder, timeout=settings.git_timeout, scratch=settings.home / "indexes"
        )

    def _guard_git(self, folder: Path, path: str) -> bool:
        parts = [folder / name for name in _GIT_SETTINGS]
        # A link could be replaced, whatever is mounted where it leads.
        if self._read_only or not folder.is_dir() or any(map(os.path.islink, parts)):
            self._mounts[path] = ("--ro-bind", str(folder))
            return True
        with suppress(OSError):
            (folder / "hooks").mkdir(exist_ok=True)
        for part in parts:
            if part.exists():
                self._mounts[f"{path}/{part.name}"] = ("--ro-bind", str(part))
            elif part.name not in _OTHER_CHECKOUTS:
                self.forbidden.append(part)
        return self._bind(str(folder), path)


def _is_foreign(path: str) -> bool:
    return not NOT_WALKED.isdisjoint(path.split("/"))
