"""The configuration that switches off the filters that a repository or its submodules define.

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
from subagents.git.layout import GitLayout, layout_of
from subagents.git.raw_diff import SUBMODULE

_WORTH_ASKING_GIT = re.compile(rb"filter|include|worktree", re.IGNORECASE)
_GITLINK_MODE = (0o160000).to_bytes(4, "big")
_SPLIT_INDEX = b"link"
_MAX_SUBMODULE_DEPTH = 8


@dataclass(frozen=True)
class RepositorySurvey:
    """Whether a repository may have filters or submodules, judged without starting git.

    Most repositories have neither, and need no further process.
    """

    layout: GitLayout
    may_have_filters: bool
    may_have_submodules: bool


def survey(folder: Path) -> RepositorySurvey:
    """Return whether the repository's config or index may hold filters or submodules."""
    layout = layout_of(folder)
    config = read_regular(layout.common_dir / "config")
    index = read_regular(layout.git_dir / "index") or b""
    # A split index keeps most entries in another file, where a submodule would go unnoticed.
    is_split = _SPLIT_INDEX in index and any(layout.git_dir.glob("sharedindex.*"))
    return RepositorySurvey(
        layout,
        may_have_filters=config is None or bool(_WORTH_ASKING_GIT.search(config)),
        may_have_submodules=_GITLINK_MODE in index or is_split,
    )


def confined_to(folder: Path) -> dict[str, str]:
    """Return the variables that stop git from using a parent repository if this one is broken."""
    if os.pathsep in str(folder.parent):  # The list of ceilings has no way to escape a colon.
        return {"GIT_DIR": "." if layout_of(folder).bare else ".git"}
    return {"GIT_CEILING_DIRECTORIES": str(folder.parent)}


async def filter_overrides(
    folder: Path, risks: RepositorySurvey, timeout: float, depth: int = 0
) -> dict[str, str]:
    """Return config that sets each of the repository's filters to the operator's, or to nothing.

    The filters of its submodules are included. `depth` is how deep a submodule `folder` is.
    """
    if depth > _MAX_SUBMODULE_DEPTH:
        raise GitError(f"submodules are nested over {_MAX_SUBMODULE_DEPTH} deep, or in a loop")

    async def read_entries(*arguments: str) -> list[str]:
        env = git_environment() | confined_to(folder)
        output = await run_git(arguments, cwd=folder, env=env, timeout=timeout, ok=(0, 1))
        return output.names

    overrides: dict[str, str] = {}
    if risks.may_have_filters:
        keys = r"^(filter\.|core\.worktree$)"
        listing = await read_entries("config", "-z", "--show-scope", "--get-regexp", keys)
        overrides = _override_own_filters(listing, folder, risks.layout)
    if risks.may_have_submodules:
        staged = await read_entries("ls-files", "--stage", "-z")
        submodules = {entry.partition("\t")[2] for entry in staged if entry.startswith(SUBMODULE)}
        for path in submodules:
            child = folder / path
            if os.path.lexists(child / ".git") and not child.is_symlink():
                overrides |= await filter_overrides(child, survey(child), timeout, depth + 1)
    return overrides


def _override_own_filters(listing: list[str], folder: Path, layout: GitLayout) -> dict[str, str]:
    """Return an override for each filter setting that the repository's own config has.

    `listing` is from `git config --show-scope`: a scope, then a key and its value, and so on.
    Raise GitError if `core.worktree` would have git read a folder other than `folder`.
    """
    trusted: dict[str, str] = {}
    blanks: dict[str, str] = {}
    for scope, entry in zip(listing[::2], listing[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope not in ("local", "worktree"):
            # To git, a key that is written without a value is true.
            trusted[key] = value if has_value else "true"
        elif key != "core.worktree":
            filter_section = key.rpartition(".")[0]
            blanks[key] = ""
            blanks[f"{filter_section}.required"] = "false"
        elif layout.git_dir == layout.common_dir and not _is_same(layout.git_dir / value, folder):
            raise GitError("its core.worktree points to another folder; unset that to read it")
    return {key: trusted.get(key, blank) for key, blank in blanks.items()}


def _is_same(folder: Path, other: Path) -> bool:
    """Return whether two paths lead to the same folder."""
    return os.path.realpath(folder) == os.path.realpath(other)
