"""The error that a front end can turn into a choice."""

from collections.abc import Sequence

from subagents.errors import UsageError
from subagents.git.branches import Branch
from subagents.text import shorten

_MOST_OFFERED = 20


class UnclearBranch(UsageError):
    """No branch was named, and none is plainly the asker's."""

    def __init__(self, reason: str, repository: str, branches: Sequence[Branch]) -> None:
        self.reason, self.repository = reason, repository
        self.branches = tuple(branches[:_MOST_OFFERED])
        names = shorten(", ".join(branch.name for branch in self.branches), 300)
        choice = f"Name a branch ({names})" if names else "Name a branch or a range"
        super().__init__(f"{reason} {choice}, or give the diff as a file.")
