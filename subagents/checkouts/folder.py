"""A folder that git can list and search without trusting, or needing, a `.git` in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subagents.base.process import Output
from subagents.git.checkout import Checkout
from subagents.git.environment import git_environment
from subagents.git.filters import Survey
from subagents.git.layout import Layout

# The operator's own filters and hooks have no business in a folder that an agent fills.
NO_CONFIG = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True, kw_only=True)
class LooseFolder(Checkout):
    git_dir: Path
    with_ignored: bool = False

    @property
    def layout(self) -> Layout:
        return Layout(self.git_dir, self.git_dir, bare=False)

    async def git(self, *arguments: str, **options: Any) -> Output:
        if self.with_ignored and arguments[0] == "grep":
            arguments = ("grep", "--no-exclude-standard", *arguments[1:])
        return await super().git(*arguments, **options)

    def _survey(self) -> Survey:
        return Survey(self.layout, may_have_filters=False, may_have_submodules=False)

    def _environment(self, config: dict[str, str]) -> dict[str, str]:
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.path)}
        return git_environment(config) | NO_CONFIG | places


def empty_git_dir(home: Path) -> Path:
    """A repository that tracks nothing, so that every file is an untracked one."""
    folder = home / "empty.git"
    for name in ("objects", "refs"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if not (folder / "HEAD").exists():
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
    return folder
