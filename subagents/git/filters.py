"""Disarming the filters that a repository, or a submodule in it, configures for itself.

Git runs a clean filter whenever it compares a working file, and has no switch against that:
each has to be blanked by name. The operator's own filters (Git LFS) stay.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.files import read_regular
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.layout import Layout, layout_of

_WORTH_ASKING_GIT = re.compile(rb"filter|include|worktree", re.IGNORECASE)
_GITLINK_MODE = (0o160000).to_bytes(4, "big")
_SPLIT_INDEX = b"link"
_MAX_SUBMODULE_DEPTH = 8


@dataclass(frozen=True)
class Survey:
    """What a look at the files cannot rule out. Most repositories need no further process."""

    layout: Layout
    may_have_filters: bool
    may_have_submodules: bool


def survey(folder: Path) -> Survey:
    layout = layout_of(folder)
    config = read_regular(layout.common_dir / "config")
    index = read_regular(layout.git_dir / "index") or b""
    is_split = _SPLIT_INDEX in index and any(layout.git_dir.glob("sharedindex.*"))
    return Survey(
        layout,
        may_have_filters=config is None or bool(_WORTH_ASKING_GIT.search(config)),
        may_have_submodules=_GITLINK_MODE in index or is_split,
    )


def confined_to(folder: Path) -> dict[str, str]:
    """Variables that stop git from answering for the parent when this repository is broken."""
    if os.pathsep in str(folder.parent):  # The list of ceilings has no way to escape a colon.
        return {"GIT_DIR": "." if layout_of(folder).bare else ".git"}
    return {"GIT_CEILING_DIRECTORIES": str(folder.parent)}


async def filter_overrides(
    folder: Path, found: Survey, timeout: float, depth: int = 0
) -> dict[str, str]:
    """Config that sets every filter of the repository's own to the operator's, or to nothing."""
    if depth > _MAX_SUBMODULE_DEPTH:
        raise GitError(f"submodules are nested over {_MAX_SUBMODULE_DEPTH} deep, or in a loop")

    async def entries(*arguments: str) -> list[str]:
        env = git_environment() | confined_to(folder)
        output = await run_git(arguments, cwd=folder, env=env, timeout=timeout, ok=(0, 1))
        return output.names

    overrides: dict[str, str] = {}
    if found.may_have_filters:
        wanted = r"^(filter\.|core\.worktree$)"
        listing = await entries("config", "-z", "--show-scope", "--get-regexp", wanted)
        overrides = _overrides(listing, folder, found.layout)
    if found.may_have_submodules:
        staged = await entries("ls-files", "--stage", "-z")
        for path in {entry.partition("\t")[2] for entry in staged if entry.startswith("160000")}:
            child = folder / path
            if os.path.lexists(child / ".git") and not child.is_symlink():
                overrides |= await filter_overrides(child, survey(child), timeout, depth + 1)
    return overrides


def _overrides(listing: list[str], folder: Path, layout: Layout) -> dict[str, str]:
    trusted: dict[str, str] = {}
    blanks: dict[str, str] = {}
    for scope, entry in zip(listing[::2], listing[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope not in ("local", "worktree"):
            trusted[key] = value if has_value else "true"
        elif key != "core.worktree":
            blanks |= {key: "", f"{key.rpartition('.')[0]}.required": "false"}
        elif layout.git_dir == layout.common_dir and not _same(layout.git_dir / value, folder):
            raise GitError("its core.worktree points to another folder; unset that to read it")
    return {key: trusted.get(key, blank) for key, blank in blanks.items()}


def _same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
