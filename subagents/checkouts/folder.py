"""A folder that git can list and search without trusting, or needing, a `.git` in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subagents.base.process import ProcessOutput
from subagents.git.checkout import Checkout
from subagents.git.filters import RepositorySurvey
from subagents.git.layout import GitLayout
from subagents.git.scratch_repository import ScratchRepository


@dataclass(frozen=True, kw_only=True)
class LooseFolder(Checkout):
    """A folder that git reads with the separate git folder `git_dir`, and never its own."""

    git_dir: Path
    # Whether a search also looks in the files that a `.gitignore` names.
    with_ignored: bool = False

    @property
    def layout(self) -> GitLayout:
        return GitLayout(self.git_dir, self.git_dir, bare=False)

    async def git(self, *arguments: str, **options: Any) -> ProcessOutput:
        """Run git in the folder. With `with_ignored`, a search includes the ignored files."""
        if self.with_ignored and arguments[0] == "grep":
            arguments = ("grep", "--no-exclude-standard", *arguments[1:])
        return await super().git(*arguments, **options)

    def _survey(self) -> RepositorySurvey:
        return RepositorySurvey(self.layout, may_have_filters=False, may_have_submodules=False)

    def _environment(self, config: dict[str, str]) -> dict[str, str]:
        # The operator's own filters and hooks must not run in a folder that an agent fills.
        return ScratchRepository(self.git_dir).environment(self.path, config)


def open_git_folder(git_dir: Path, timeout: float) -> LooseFolder:
    """Return a repository in which to read the history that a git folder holds."""
    return LooseFolder(name="", path=git_dir, timeout=timeout, scratch=git_dir, git_dir=git_dir)


def empty_git_dir(home: Path) -> Path:
    """Return a git folder that tracks nothing, with which every file is an untracked one."""
    folder = home / "empty.git"
    for name in ("objects", "refs"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if not (folder / "HEAD").exists():
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
    return folder
