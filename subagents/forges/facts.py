"""What a forge tells, in words that belong to none of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from subagents.base.errors import GoferError

CheckState = Literal["failing", "running", "cancelled", "passing"]
Stance = Literal["asked", "approves", "objects", "withdrawn"]

_WORST_FIRST: tuple[CheckState, ...] = ("failing", "running", "cancelled", "passing")
_HIDDEN = {"json": False}


class ForgeError(GoferError):
    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Size:
    files: int
    additions: int
    deletions: int


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    number: int
    url: str
    draft: bool
    # The branch that it is to be merged into.
    base: str
    base_sha: str = field(metadata=_HIDDEN)
    head: str = field(metadata=_HIDDEN)
    head_sha: str = field(metadata=_HIDDEN)
    title: str = field(metadata=_HIDDEN)
    author: str = field(metadata=_HIDDEN)
    is_open: bool = field(metadata=_HIDDEN)
    is_from_fork: bool = field(metadata=_HIDDEN)
    created_at: datetime = field(metadata=_HIDDEN)
    updated_at: datetime = field(metadata=_HIDDEN)
    # Accounts and teams, as far as a list of pull requests tells. `Forge.opinions` is exact.
    asked: tuple[str, ...] = field(metadata=_HIDDEN)
    # None in a list, or while the forge works them out.
    size: Size | None = field(metadata=_HIDDEN)
    conflicts: bool | None = field(metadata=_HIDDEN)
    is_merged: bool = field(default=False, metadata=_HIDDEN)


@dataclass(frozen=True)
class Opinion:
    """A request for someone's review, or their verdict on a commit."""

    reviewer: str
    stance: Stance
    sha: str | None = None
    at: datetime | None = None


@dataclass(frozen=True)
class CommitCheck:
    name: str
    # None for one that was skipped, which says nothing about the commit.
    state: CheckState | None
    # What the check itself reported.
    report: str = ""


@dataclass(frozen=True)
class Checks:
    state: CheckState
    failing: tuple[str, ...]
    reports: str = field(metadata=_HIDDEN)


def summed_up(checks: Sequence[CommitCheck]) -> Checks | None:
    """None for a commit that nothing has checked."""
    states = {check.state for check in checks}
    state = next((state for state in _WORST_FIRST if state in states), None)
    failing = [check for check in checks if check.state == "failing"]
    reports = "\n\n".join(f"{check.name}: {check.report}" for check in failing if check.report)
    return state and Checks(state, tuple(check.name for check in failing), reports)


@dataclass(frozen=True, kw_only=True)
class Landing:
    """A commit on a branch."""

    sha: str
    subject: str
    author: str
    email: str = field(metadata=_HIDDEN)
    # The author's, if the forge knows their email.
    account: str | None
    url: str
    parent: str | None = field(metadata=_HIDDEN)


@dataclass(frozen=True)
class CiJob:
    id: int
    name: str
    sha: str
    has_failed: bool
    # The first step that failed, with its start and end.
    step: tuple[str, str | None, str | None] | None


@dataclass(frozen=True, kw_only=True)
class Issue:
    """An issue, or the opening of a pull request."""

    number: int
    url: str
    title: str
    body: str
    author: str
    is_open: bool
    is_pull: bool


@dataclass(frozen=True, kw_only=True)
class Comment:
    url: str
    author: str
    body: str
    at: datetime
    # The file that it is on, or a review's verdict.
    about: str = ""


@dataclass(frozen=True)
class LineComment:
    path: str
    # In the file as the pull request leaves it.
    line: int
    body: str
