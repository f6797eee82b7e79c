"""The state of the files that a caller can see, to tell whether any has changed."""

import asyncio
import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.files import FileStamp, read_regular
from subagents.core.context import BaseContext
from subagents.git.checkout import Checkout
from subagents.git.queries import all_refs, status_entries
from subagents.git.repository import Repository

MOST_LOOSE_FILES = 20_000
_LARGEST_HASHED = 2_000_000
_MOST_HASHED = 500


@dataclass
class FileStates:
    """The state of the files in a caller's scope, from `git status` and from the disk."""

    # This has a stamp or digest of each file that is uncommitted or in no repository, by its path.
    files: dict[str, str] = field(default_factory=dict)
    # These have each repository's HEAD, and its refs and status as text, by its paths' prefix.
    heads: dict[str, str] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)
    # Nothing is known of these paths. A folder among them ends with `/`.
    unseen: list[str] = field(default_factory=list)
    # This is False if a repository could not be read, or there were too many files outside them.
    is_complete: bool = True

    @property
    def fingerprint(self) -> str:
        """A hash that changes whenever a file, a branch or a status does."""
        state = (sorted(self.files.items()), sorted(self.states.items()))
        return hashlib.sha256(ascii(state).encode()).hexdigest()


def stamp(path: Path) -> str:
    """Return a file's mode, size and modification time as text, or `missing`.

    Cached answers store this text, so its form must not change.
    """
    try:
        return " ".join(map(str, FileStamp.of(path.lstat())[:3]))
    except (OSError, ValueError):
        return "missing"


def content_digest(path: Path) -> str:
    """Return a text that changes with a file's content or mode, and not when it is only touched.

    For a link, or a file that is missing or too large to hash, it is the file's stamp.
    """
    file_stamp = stamp(path)
    if file_stamp == "missing" or os.path.islink(path):
        return file_stamp
    mode, size, _modified = file_stamp.split()
    if int(size) > _LARGEST_HASHED:
        return file_stamp
    return mode + hashlib.sha256(read_regular(path) or b"").hexdigest()


async def read_file_states(context: BaseContext) -> FileStates:
    """Return the state of the caller's repositories, and of loose files if they see those."""
    file_states = FileStates()
    workspace = context.settings.workspace
    slots = asyncio.Semaphore(context.settings.git_concurrency)

    async def add(repository: Repository) -> None:
        try:
            async with slots:
                await _add_repository(file_states, repository, workspace)
        except GitError:
            file_states.is_complete = False
            file_states.unseen.append(repository.prefix_in(workspace))

    await asyncio.gather(*map(add, context.scope.repositories))
    if context.scope.whole_workspace:
        skipped = {
            context.settings.home,
            *(repository.path for repository in context.scope.repositories),
        }
        await asyncio.to_thread(_add_loose_files, file_states, workspace, skipped)
    return file_states


async def _add_repository(file_states: FileStates, repository: Repository, workspace: Path) -> None:
    """Add a repository's refs to `file_states`, and any uncommitted files of its working tree."""
    prefix = repository.prefix_in(workspace)
    refs = await all_refs(repository.git)
    ref_lines = "\n".join(f"{sha} {ref}" for ref, sha in refs.items())
    file_states.states[prefix] = f"{repository.revision} {ref_lines}"
    has_working_tree = isinstance(repository, Checkout) and os.path.lexists(
        repository.path / ".git"
    )
    if not has_working_tree:
        file_states.unseen.append(prefix)
        return
    # `all_refs` lists HEAD first.
    file_states.heads[prefix] = ref_lines.partition("\n")[0]
    options = ("-uall", "--ignored=matching", "--branch")
    branch, *entries = await status_entries(repository.git, *options)
    # An entry is two letters, a space and a path. The letters of an ignored path are `!!`.
    ignored = [entry for entry in entries if entry.startswith("!!")]
    uncommitted = [entry for entry in entries if not entry.startswith("!!")]
    file_states.states[prefix] += "\0".join([branch, *uncommitted])
    file_states.unseen += [prefix + entry[3:] for entry in ignored]

    paths = [entry[3:] for entry in uncommitted]
    read_state = content_digest if len(paths) <= _MOST_HASHED else stamp
    file_states.files |= await asyncio.to_thread(
        lambda: {prefix + path: read_state(repository.path / path) for path in paths}
    )


def _add_loose_files(file_states: FileStates, workspace: Path, skipped: set[Path]) -> None:
    """Add a stamp of each file outside the `skipped` folders, unless there are too many."""
    if workspace in skipped:
        return
    entry_count = 0
    for folder, subfolders, names in os.walk(workspace):
        subfolders[:] = [
            name for name in subfolders if name != ".git" and Path(folder, name) not in skipped
        ]
        entry_count += len(names) + 1
        if entry_count > MOST_LOOSE_FILES:
            file_states.is_complete = False
            file_states.unseen.append("")  # The empty prefix covers every path.
            return
        for path in (Path(folder, name) for name in names):
            file_states.files[str(path.relative_to(workspace))] = stamp(path)
