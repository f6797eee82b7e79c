"""What the shell gets to see of the workspace, worked out by one walk over its files."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from subagents.base.files import FileStamp, read_regular
from subagents.base.paths import is_under
from subagents.base.text import decode
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.private_git import PrivateGit
from subagents.git.checkout import Checkout
from subagents.git.ignored_files import NOT_WALKED
from subagents.git.layout import layout_of
from subagents.git.repository import Repository
from subagents.sandbox.command import Mount, MountKind
from subagents.secrets.harmless import MAX_HARMLESS_BYTES
from subagents.secrets.redaction import is_secret_file
from subagents.tools.view import WorkspaceView

# These folders in `.git` hold the git folders of submodules and linked worktrees.
_OTHER_CHECKOUTS = ("modules", "worktrees")
# These parts of `.git` can make git run a program, or send it to another folder's configuration.
_GIT_SETTINGS = ("config", "config.worktree", "commondir", "hooks", *_OTHER_CHECKOUTS)
_DEEPEST_FOLDER = 100


class _GitFolders(NamedTuple):
    """A checkout's git folders, which differ only for a linked worktree."""

    own: Path
    # The folder that all worktrees share, which holds the objects.
    common: Path


class Mounts:
    """The sandbox's mounts for one command, and what the walk that planned them has seen.

    Creating it walks the workspace, which blocks. `own` has Gofer's own checkouts by the folder
    where each is shown. The `harmless` files are shown in spite of their names. Unless it
    `may_commit`, a command can only read the git folders of people's checkouts. Paths that are
    strings are relative to the workspace.
    """

    def __init__(
        self,
        view: WorkspaceView,
        own: Mapping[str, OwnCheckout],
        *,
        read_only: bool = False,
        may_commit: bool = True,
        sandboxed: bool = True,
        moves_folders: bool = True,
        harmless: Collection[str] = (),
    ) -> None:
        # The version of each file that a command could change.
        self.stamps: dict[str, FileStamp] = {}
        # The names in each folder that was walked.
        self.folders: dict[str, list[str]] = {}
        # Every folder with a `.git`, submodules and nested clones too.
        self.checkouts: dict[str, Repository] = {}
        # The real location of each file or folder that a rule keeps from being written.
        self.guarded: dict[str, str] = {}
        # The names, without their folders, of the files that are hidden.
        self.secret_names: set[str] = set()
        # The files that are hidden for nothing but their names.
        self.secret_files: list[str] = []
        # The inode of each file or folder that a mount hides. The mount goes if that is replaced.
        self.hidden: dict[str, int] = {}
        # The lines of the harmless files, which need no redacting when a command prints them.
        self.harmless_lines: set[str] = set()
        # Files that must not be created. No mount can prevent that, since they do not exist.
        self.forbidden: list[Path] = []
        # The target of each link that is guarded, or that git or Gofer reads settings through.
        self.protected_links: dict[Path, str] = {}
        self._view = view
        self._own = own
        self._read_only = read_only
        self._may_commit = may_commit
        self._sandboxed = sandboxed
        self._moves_folders = moves_folders
        self._harmless = harmless
        permissions = view.context.permissions
        self._is_hidden = permissions.guard("read_file")
        self._is_write_guarded = permissions.guard("write_file")
        self._may_hide_below = permissions.may_hide_below
        # The keys are absolute paths. They are strings, because the walk looks up every file.
        self._visibility = {str(path): visible for path, visible in view.visibility.items()}
        self._visibility |= {str(mirror.path): False for mirror in view.mirrors.values()}
        # This has what is mounted at each path.
        self._mounts: dict[str, Mount] = {}
        # These own checkouts must also be shown the objects that they borrow.
        self._borrowers: dict[str, PrivateGit] = {}

        self._hide_folder(".")
        self._plan_visible_folders()
        self._plan_own_checkouts()
        self._guard_known_git_folders()
        # Gofer would read its settings from this file when it next starts.
        env_file = Path.cwd() / ".env"
        if not os.path.lexists(env_file) and view.is_visible(env_file):
            self.forbidden.append(env_file)

    def for_sandbox(self) -> list[Mount]:
        """Return the mounts, each folder before what is in it."""
        mounts = sorted(self._mounts.values(), key=lambda mount: mount.target)
        for name, git in self._borrowers.items():
            place = self._view.root / name
            mounts += git.object_mounts(place, moves_folders=self._moves_folders)
        return mounts

    def make_read_only(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._mount(path, MountKind.READ_ONLY, self._view.root / path)

    def shows_git_of(self, name: str) -> bool:
        """Return whether the shell can see the git folder of the checkout `name`.

        The git folder may be out of sight, because a `.git` that is a file can point anywhere.
        """
        if name in self._own:
            return True
        view = self._view
        folder = self._git_folders(name).own
        is_shown = folder in view.git_dirs or view.is_visible(folder)
        return is_shown and folder.is_relative_to(view.root)

    def replace_git(self, copies: Mapping[str, Path | None]) -> None:
        """Show a read-only copy in the place of each of these checkouts' git folders.

        A checkout whose copy is None gets an empty git folder.
        """
        view = self._view
        shown = [name for name in self.checkouts if self.shows_git_of(name)]
        git_folders = {name: self._git_folders(name) for name in shown}
        for name in copies:
            self._borrowers.pop(name, None)
            for folder in git_folders[name]:
                if folder.is_relative_to(view.root):
                    self._hide_git_folder(view.relative(folder))
        copy_of = {git_folders[name].own: copy for name, copy in copies.items() if copy}
        for git_folder, _ in git_folders.values():
            if git_folder in copy_of:
                self._mount(view.relative(git_folder), MountKind.READ_ONLY, copy_of[git_folder])
            # The git folder of a submodule or a linked worktree lies inside another git folder. If
            # that outer folder is replaced by a copy, the copy needs a mount point for the inner.
            replaced_parents = (folder for folder in git_folder.parents if folder in copy_of)
            outer_folder = next(replaced_parents, None)
            if outer_folder:
                mount_point = copy_of[outer_folder] / git_folder.relative_to(outer_folder)
                mount_point.mkdir(parents=True, exist_ok=True)
                if view.relative(git_folder) not in self._mounts:
                    self._mount(view.relative(git_folder), MountKind.READ_ONLY, git_folder)

    def _git_folders(self, name: str) -> _GitFolders:
        """Return the git folders of the checkout `name`, where the shell sees them."""
        if name in self._own:
            folder = self._view.root / name / ".git"
            return _GitFolders(own=folder, common=folder)
        layout = layout_of(self.checkouts[name].path)
        return _GitFolders(own=layout.git_dir.resolve(), common=layout.common_dir.resolve())

    def _plan_visible_folders(self) -> None:
        """Walk and mount each visible folder that does not lie in another visible one."""
        view = self._view
        for folder in sorted(path for path in view.visibility if view.is_visible(path)):
            is_outermost = folder == view.root or not view.is_visible(folder.parent)
            if is_outermost and self._visibility[str(folder)]:
                self._plan_folder(str(folder), view.relative(folder), must_mount=True)

    def _plan_own_checkouts(self) -> None:
        """Walk each of Gofer's own checkouts, and mount it under its repository's name."""
        for name, checkout in self._own.items():
            self._plan_folder(str(checkout.path), name, must_mount=True)
            if not self._is_hidden(name):
                self.checkouts[name] = checkout.git
                self._borrowers[name] = checkout.git

    def _guard_known_git_folders(self) -> None:
        """Guard the checkouts' git folders, including those that are not called `.git`."""
        view = self._view
        home = view.context.settings.home
        for folder in view.git_dirs:
            if not folder.is_relative_to(view.root) or folder.is_relative_to(home):
                continue
            path = view.relative(folder)
            if (folder / "HEAD").is_file() and not self._is_hidden(path):
                self._guard_git(folder, path)

    def _plan_folder(self, source: str, path: str, *, must_mount: bool) -> bool:
        """Plan how the real folder `source` is shown at `path`. Return whether it is a mount point.

        Unless it `must_mount`, a folder is mounted only if something in it is. A mount point cannot
        be renamed, so a command cannot move a guarded file by moving a folder above it.
        """
        try:
            with os.scandir(source) as listing:
                entries = list(listing)
        except FileNotFoundError:
            return False
        except OSError:
            self._hide_folder(path)
            return True
        if path.count("/") > _DEEPEST_FOLDER or self._is_hidden(path):
            self.hidden[path] = os.stat(source).st_ino
            self._hide_folder(path)
            return True
        self.folders[path] = [entry.name for entry in entries]
        # An own checkout's mount point must not be made in the real folder. That folder is
        # therefore rebuilt in memory, with a mount for each of its entries.
        is_rebuilt = any(name != path and is_under(name, path) for name in self._own)
        is_guarded = self._is_write_guarded(path)
        for entry in entries:
            child = entry.name if path == "." else f"{path}/{entry.name}"
            if child in self._own:
                continue
            try:
                if self._plan_entry(entry, child, must_mount=is_rebuilt, in_guarded=is_guarded):
                    must_mount = True
            except FileNotFoundError:
                continue
            except PermissionError:
                self._hide_folder(path)
                return True
        if is_rebuilt:
            self._hide_folder(path)
        elif must_mount:
            self._bind(source, path)
        return is_rebuilt or must_mount

    def _plan_entry(
        self, entry: os.DirEntry[str], path: str, *, must_mount: bool, in_guarded: bool
    ) -> bool:
        """Plan how one entry of a folder is shown at `path`. Return whether it is a mount point.

        `in_guarded` says that a rule already keeps the whole folder from being written.
        """
        is_guarded = not in_guarded and self._is_write_guarded(path)
        if is_guarded and not _is_in_dependencies(os.path.dirname(path)):
            self.guarded[path] = entry.path
        if entry.name == ".git":
            self._add_checkout(Path(entry).parent, os.path.dirname(path) or ".")
        if entry.is_symlink():
            self.stamps[path] = FileStamp.of(entry.stat(follow_symlinks=False))
            if is_guarded or entry.name == ".git" or Path(entry) == Path.cwd() / ".env":
                self.protected_links[Path(entry)] = os.readlink(entry)
            if must_mount:
                self._mount(path, MountKind.LINK, Path(os.readlink(entry)))
            return False
        if not self._visibility.get(entry.path, True):
            self._hide_entry(entry, path)
            return True
        if entry.name == ".git" and not self._is_hidden(path):
            # Under Landlock, guarding a git folder freezes every folder above it. Gofer's own
            # checkouts are spared that, and have their git settings restored afterwards.
            is_left_open = not self._moves_folders and self._view.in_mirror(path)
            if is_left_open and not (is_guarded or in_guarded):
                return False
            self._guard_git(Path(entry), path)
            return True
        must_mount = must_mount or path in self.guarded
        if entry.is_dir() and (entry.name not in NOT_WALKED or self._may_hide_below(path)):
            return self._plan_folder(entry.path, path, must_mount=must_mount)
        return self._plan_leaf(entry, path, must_mount=must_mount)

    def _plan_leaf(self, entry: os.DirEntry[str], path: str, *, must_mount: bool) -> bool:
        """Plan a file, or a folder that is not walked. Return whether it is a mount point."""
        is_folder = entry.is_dir()
        is_secret = not is_folder and is_secret_file(entry.name) and not _is_in_dependencies(path)
        if is_secret and not self._is_hidden(path):
            if path in self._harmless and entry.is_file():
                return self._plan_harmless_file(entry, path, must_mount=must_mount)
            self.secret_files.append(path)
        # Sockets and pipes are hidden: through one, a program outside would act for the shell.
        is_special = not (is_folder or entry.is_file())
        if is_secret or is_special or self._is_hidden(path):
            self.secret_names.add(entry.name)
            if is_secret and not self._sandboxed:  # Nothing hides the file, so undo must cover it.
                self.stamps[path] = FileStamp.of(entry.stat())
            self._hide_entry(entry, path)
            return True
        if not is_folder:
            self.stamps[path] = FileStamp.of(entry.stat())
        if must_mount:
            self._bind(entry.path, path)
        return must_mount

    def _plan_harmless_file(self, entry: os.DirEntry[str], path: str, *, must_mount: bool) -> bool:
        """Plan a harmless file with a secret's name. Return whether it is a mount point."""
        self.stamps[path] = FileStamp.of(entry.stat())
        content = read_regular(entry.path, MAX_HARMLESS_BYTES) or b""
        self.harmless_lines.update(decode(content).splitlines())
        # Gofer would read its settings from this file if a command made git stop tracking it.
        if Path(entry) == Path.cwd() / ".env":
            self.make_read_only([path])
            return True
        if must_mount:
            self._bind(entry.path, path)
        return must_mount

    def _add_checkout(self, folder: Path, name: str) -> None:
        settings = self._view.context.settings
        self.checkouts[name] = Checkout(
            name=name, path=folder, timeout=settings.git_timeout, scratch=settings.home / "indexes"
        )

    def _guard_git(self, folder: Path, path: str) -> None:
        """Mount a git folder so that a command can commit, but cannot change config or hooks."""
        parts = [folder / name for name in _GIT_SETTINGS]
        is_closed = self._read_only or not (self._may_commit or self._view.in_mirror(path))
        # If a part is a symlink, the whole folder is read only: a mount would protect only the
        # link's target, and a command could still replace the link.
        if is_closed or not folder.is_dir() or any(map(os.path.islink, parts)):
            self._mount(path, MountKind.READ_ONLY, folder)
            return
        # Only a hooks folder that exists can be mounted read only.
        with suppress(OSError):
            (folder / "hooks").mkdir(exist_ok=True)
        for part in parts:
            if part.exists():
                self._mount(f"{path}/{part.name}", MountKind.READ_ONLY, part)
            elif part.name not in _OTHER_CHECKOUTS:
                self.forbidden.append(part)
        self._bind(str(folder), path)

    def _mount(self, path: str, kind: MountKind, source: Path | None = None) -> None:
        self._mounts[path] = Mount(kind, self._view.root / path, source)

    def _bind(self, source: str, path: str) -> None:
        """Show the real file or folder `source` at `path`, writable if the rules allow that."""
        is_writable = not (self._read_only or self._is_write_guarded(path))
        self._mount(path, MountKind.WRITABLE if is_writable else MountKind.READ_ONLY, Path(source))

    def _hide_folder(self, path: str) -> None:
        self._mount(path, MountKind.EMPTY_FOLDER)

    def _hide_entry(self, entry: os.DirEntry[str], path: str) -> None:
        self.hidden[path] = entry.inode()
        self._mount(path, MountKind.EMPTY_FOLDER if entry.is_dir() else MountKind.EMPTY_FILE)

    def _hide_git_folder(self, path: str) -> None:
        """Hide a git folder, and drop the mounts that guarded its settings."""
        self._hide_folder(path)
        for part in _GIT_SETTINGS:
            self._mounts.pop(f"{path}/{part}", None)


def _is_in_dependencies(path: str) -> bool:
    """Return whether a part of `path` is a folder of other people's code, as `node_modules` is."""
    return not NOT_WALKED.isdisjoint(path.split("/"))
