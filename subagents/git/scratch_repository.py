"""The one kind of git folder in which Gofer works with the objects of someone else's repository.

It reads those objects where they lie, through `objects/info/alternates`, and keeps whatever git
writes for itself. Trial merges, Gofer's own checkouts, the fetches for a checkout, shared snapshots
and the history without guarded files all use one.
"""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from subagents.base.files import read_regular, remove_tree
from subagents.git.command import quoted_path, run_git
from subagents.git.environment import NO_CONFIG, git_environment
from subagents.git.layout import GitLayout
from subagents.git.repository import Repository

# This file of a git folder says which attributes it adds.
ATTRIBUTES_FILE = "info/attributes"
# This file lists the object folders that a git folder borrows from.
ALTERNATES_FILE = "objects/info/alternates"

_SHA256_LENGTH = 64


@dataclass(frozen=True)
class ScratchRepository:
    """A git folder of Gofer's own that borrows the objects of other repositories.

    It keeps no state but the folder, so naming an existing folder opens it. The methods that are
    not async block on the disk.
    """

    git_dir: Path

    @property
    def objects(self) -> Path:
        """The folder that takes the objects which git writes here."""
        return self.git_dir / "objects"

    @property
    def exists(self) -> bool:
        return (self.git_dir / "HEAD").exists()

    async def create_for(self, source: Repository, *, is_bare: bool, timeout: float) -> None:
        """Create a lasting git folder with the object format of `source`.

        This runs `git init`, which finds out how the file system treats case, links and modes.
        Unless `is_bare`, the git folder must be called `.git`.
        """
        object_format = await source.git("rev-parse", "--show-object-format")
        command = ["init", "--quiet", "--template=", f"--object-format={object_format.text}"]
        if is_bare:
            command.append("--bare")
        self.git_dir.mkdir(parents=True, exist_ok=True)
        folder = self.git_dir if is_bare else self.git_dir.parent
        await run_git(command, cwd=folder, env=git_environment() | NO_CONFIG, timeout=timeout)

    def create_disposable(self, object_id: str) -> None:
        """Create a short-lived git folder for ids as long as `object_id`, without starting git."""
        object_format = "sha256" if len(object_id) == _SHA256_LENGTH else "sha1"
        self._create_folders()
        (self.git_dir / "HEAD").write_text("ref: refs/heads/none\n")
        # The folder's objects do not outlive the run, so they are neither compressed nor synced.
        (self.git_dir / "config").write_text(
            "[core]\n"
            "repositoryFormatVersion = 1\n"
            "compression = 0\n"
            "fsync = none\n"
            "attributesFile = /dev/null\n"
            "[extensions]\n"
            f"objectFormat = {object_format}\n"
        )

    def create_as_copy(self, source: GitLayout, parts: Iterable[str]) -> None:
        """Create the git folder from copies of these files and folders of `source`.

        No link is followed. Modification times are kept, since git needs that of the index.
        """
        self._create_folders()
        # A linked worktree's own files come last, to replace those of the main worktree.
        folders = dict.fromkeys([source.common_dir, source.git_dir])
        for part in parts:
            for folder in folders:
                _copy_without_links(folder / part, self.git_dir / part)

    def borrow_from(self, *lenders: GitLayout) -> None:
        """Make the objects of exactly these repositories readable here."""
        lines = [quoted_path(lender.common_dir / "objects") + b"\n" for lender in lenders]
        self._write_if_changed(ALTERNATES_FILE, b"".join(lines))

    def stop_borrowing(self) -> None:
        """Leave only the objects that have been written into this folder readable."""
        (self.git_dir / ALTERNATES_FILE).unlink()

    def carry_over(self, source: GitLayout, *names: str) -> None:
        """Make these files the same as in `source`, and delete those that `source` lacks."""
        for name in names:
            content = read_regular(source.common_dir / name)
            if content is None:
                (self.git_dir / name).unlink(missing_ok=True)
            else:
                self._write_if_changed(name, content)

    def ignore(self, patterns: bytes) -> None:
        """Make git ignore what the lines of `patterns` match, as well as what it has so far."""
        file = self.git_dir / "info/exclude"
        file.parent.mkdir(exist_ok=True)
        content = file.read_bytes() if file.exists() else b""
        if patterns not in content:
            file.write_bytes(content + patterns)

    def add_attributes(self, rule: str) -> None:
        """Add a line of attributes that overrides every `.gitattributes` and earlier line."""
        file = self.git_dir / ATTRIBUTES_FILE
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as attributes:
            attributes.write(f"\n{rule}\n")

    def object_variables(self) -> dict[str, str]:
        """Return the variables that make git in any repository read and write objects here."""
        return {"GIT_OBJECT_DIRECTORY": str(self.objects)}

    def environment(self, work_tree: Path, config: Mapping[str, str] | None) -> dict[str, str]:
        """Return the variables that run git here, without the operator's configuration files."""
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(work_tree)}
        return git_environment(config) | NO_CONFIG | places

    def remove(self) -> None:
        """Delete the git folder, if it is there."""
        remove_tree(self.git_dir)

    def _create_folders(self) -> None:
        for name in ("objects/pack", "refs"):
            (self.git_dir / name).mkdir(parents=True, exist_ok=True)

    def _write_if_changed(self, name: str, content: bytes) -> None:
        """Write a file only if it differs, so that a running git never finds it empty."""
        file = self.git_dir / name
        if read_regular(file) != content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)


@asynccontextmanager
async def temporary_repository(prefix: str) -> AsyncIterator[ScratchRepository]:
    """Yield a scratch repository in a new, empty temporary folder, and delete it afterwards."""
    scratch = ScratchRepository(Path(tempfile.mkdtemp(prefix=prefix)))
    try:
        yield scratch
        await asyncio.to_thread(scratch.remove)
    finally:
        # After a failure or a cancellation, the folder must go without waiting for a thread.
        scratch.remove()


def _copy_without_links(source: Path, target: Path) -> None:
    """Copy a file or a folder, if it exists, and leave out every symbolic link."""
    if source.is_symlink():
        return
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True, ignore=_links_among)
    elif source.is_file():
        shutil.copy2(source, target)


def _links_among(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if os.path.islink(f"{folder}/{name}")]
