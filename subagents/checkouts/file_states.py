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
    # By path in the workspace: each file that differs from its commit or is in no repository.
    files: dict[str, str] = field(default_factory=dict)
    # By what a repository's paths start with: its commit, and its branches and status as text.
    heads: dict[str, str] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)
    # The paths, or the folders with their `/`, of which this says nothing.
    unseen: list[str] = field(default_factory=list)
    # False if a repository could not be read, or there were too many files outside them.
    is_complete: bool = True

    @property
    def fingerprint(self) -> str:
        state = (sorted(self.files.items()), sorted(self.states.items()))
        return hashlib.sha256(ascii(state).encode()).hexdigest()


def stamp(path: Path) -> str:
    """As cached answers store it."""
    try:
        return " ".join(map(str, FileStamp.of(path.lstat())[:3]))
    except (OSError, ValueError):
        return "missing"


def digest(path: Path) -> str:
    """Changes when the file's content or mode does."""
    state = stamp(path)
    if state == "missing" or os.path.islink(path) or int(state.split()[1]) > _LARGEST_HASHED:
        return state
    return state.split()[0] + hashlib.sha256(read_regular(path) or b"").hexdigest()


async def read_file_states(context: BaseContext) -> FileStates:
    found = FileStates()
    workspace = context.settings.workspace
    slots = asyncio.Semaphore(context.settings.git_concurrency)

    async def add(repository: Repository) -> None:
        try:
            async with slots:
                await _add_repository(found, repository, workspace)
        except GitError:
            found.is_complete = False
            found.unseen.append(repository.prefix_in(workspace))

    await asyncio.gather(*map(add, context.scope.repositories))
    if context.scope.whole_workspace:
        skipped = {context.settings.home, *(item.path for item in context.scope.repositories)}
        await asyncio.to_thread(_add_loose_files, found, workspace, skipped)
    return found


async def _add_repository(found: FileStates, repository: Repository, workspace: Path) -> None:
    prefix = repository.prefix_in(workspace)
    refs = "\n".join(f"{sha} {ref}" for ref, sha in (await all_refs(repository.git)).items())
    found.states[prefix] = f"{repository.revision} {refs}"
    if not (isinstance(repository, Checkout) and os.path.lexists(repository.path / ".git")):
        found.unseen.append(prefix)
        return
    found.heads[prefix] = refs.partition("\n")[0]
    branch, *entries = await status_entries(
        repository.git, "-uall", "--ignored=matching", "--branch"
    )
    dirty = [entry for entry in entries if not entry.startswith("!!")]
    found.states[prefix] += "\0".join([branch, *dirty])
    found.unseen += [prefix + entry[3:] for entry in entries if entry.startswith("!!")]
    state_of = digest if len(dirty) <= _MOST_HASHED else stamp
    found.files |= await asyncio.to_thread(
        lambda: {prefix + entry[3:]: state_of(repository.path / entry[3:]) for entry in dirty}
    )


def _add_loose_files(found: FileStates, workspace: Path, skipped: set[Path]) -> None:
    seen = 0
    for folder, below, names in () if workspace in skipped else os.walk(workspace):
        below[:] = [name for name in below if name != ".git" and Path(folder, name) not in skipped]
        seen += len(names) + 1
        if seen > MOST_LOOSE_FILES:
            found.is_complete = False
            found.unseen.append("")
            return
        for path in (Path(folder, name) for name in names):
            found.files[str(path.relative_to(workspace))] = stamp(path)
