"""The files in Git LFS that a change brings, whose content has to reach the forge before it."""

import asyncio
import shutil
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import Denied
from subagents.base.files import read_regular
from subagents.base.text import decode, listed, one_line
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.staging import LARGEST_FILE
from subagents.git import lfs
from subagents.secrets.redaction import find_secrets

# Git takes a file for binary if it has a zero byte this near its start.
_SNIFFED_BYTES = 8000
_OTHER_SERVER = r"^(lfs\.(push)?url|remote\..*\.lfs(push)?url)$"


@dataclass(frozen=True)
class LargeFile:
    """A file in Git LFS whose content is on this machine."""

    path: str
    pointer: lfs.Pointer
    # Where the content is on this machine.
    content: Path


async def large_files(git: PrivateGit, old: str, new: str) -> list[LargeFile]:
    """Return the files in Git LFS that differ between the trees `old` and `new`.

    A file whose content is not on this machine came from the forge, and is left out.
    """
    stores = [git.lfs_store, await lfs.store_of(git.source.git, git.source.layout)]
    if not any(store.exists() for store in stores):
        return []
    changes = await git.raw_changes(old, new)
    files = []
    pointers = await lfs.pointers_among(git.git, changes)
    for entry, pointer in pointers.items():
        places = (pointer.file_in(store) for store in stores)
        content = next((place for place in places if place.is_file()), None)
        if content:
            files.append(LargeFile(entry.path, pointer, content))
    return files


def describe_lack_in_patch(files: list[LargeFile]) -> str:
    """Return the sentence which says that a patch does not have these files."""
    names = listed((file.path for file in files), 200)
    return f"A patch cannot hold what belongs in Git LFS, so only a pull request has {names}."


async def require_fit_to_upload(git: PrivateGit, tree: str, files: list[LargeFile]) -> None:
    """Raise Denied if `files` of `tree` cannot go to the forge, or hold a secret."""
    if not files:
        return
    names = listed((file.path for file in files), 200)
    if not lfs.is_installed():
        raise Denied(
            f"Gofer cannot upload {names} to Git LFS, because git-lfs is not installed. "
            "Install git-lfs where Gofer runs."
        )
    if await _uses_other_lfs_server(git, tree):
        raise Denied(
            f"Gofer cannot upload {names}: this repository uses a separate Git LFS server, and "
            "Gofer uploads only to the forge. Leave the LFS files out of the change, and push "
            "them yourself."
        )
    for file in files:
        kinds = await asyncio.to_thread(_secrets_in, file.content)
        if kinds:
            raise Denied(f"{one_line(file.path)} seems to hold a secret: {', '.join(kinds)}.")


def gather_in_store(git: PrivateGit, files: list[LargeFile]) -> None:
    """Copy into Gofer's LFS store the content that only the person's checkout has. This blocks."""
    for file in files:
        stored_file = file.pointer.file_in(git.lfs_store)
        if not stored_file.exists():
            stored_file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.content, stored_file)


async def _uses_other_lfs_server(git: PrivateGit, tree: str) -> bool:
    """Return whether the repository's LFS content lives somewhere else than on its forge."""
    query = ("--get-regexp", _OTHER_SERVER)
    committed = await git.git("config", f"--blob={tree}:.lfsconfig", *query, ok=(0, 1, 128))
    configured = await git.source.git("config", *query, ok=(0, 1))
    urls = [line.partition(" ")[2] for line in f"{committed.text}\n{configured.text}".split("\n")]
    remote = await git.remote()
    on_forge = (f"{remote.web}/", f"{remote.web}.git/") if remote else ()
    return any(url and not url.startswith(on_forge) for url in urls)


def _secrets_in(content: Path) -> list[str]:
    """Return the kinds of secret in a file. As in a diff, a binary file is not searched."""
    data = read_regular(content, LARGEST_FILE) or b""
    return [] if b"\0" in data[:_SNIFFED_BYTES] else find_secrets(decode(data))
