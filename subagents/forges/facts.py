"""A forge's pull requests, checks, issues and comments, in one form for every forge."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from subagents.base.errors import GoferError
from subagents.forges.pages import kind_at, pull_page, reference_at

# A check that is `waiting` does not go on until a person approves it.
CheckState = Literal["failing", "running", "waiting", "cancelled", "passing"]
StatusState = Literal["success", "failure", "error"]
Stance = Literal["asked", "approves", "objects", "withdrawn"]
# What a forge itself says of a merge. It is `behind` if the head lacks commits of its base.
MergeState = Literal["allowed", "behind", "blocked", "undecided"]

# A team requires the status of Gofer's proof by this name, so it never changes.
PROOF_STATUS = "gofer/proof"
WORST_FIRST: tuple[CheckState, ...] = ("failing", "running", "waiting", "cancelled", "passing")
_NOT_IN_JSON = {"json": False}
# This marks a draft on Gitea, and on GitHub in a repository that has no drafts.
_DRAFT_PREFIX = re.compile(r"\A(?:(?:WIP:|\[WIP\])\s*)+", re.IGNORECASE)


class ForgeError(GoferError):
    """A request to a forge failed. `status` is the HTTP status, if the forge answered."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class PullSize:
    """How much a pull request changes."""

    files: int
    additions: int
    deletions: int


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    """A pull request. Only its number, address, draft state and base appear in JSON results."""

    number: int
    url: str
    draft: bool
    # The branch that it is to be merged into.
    base: str
    # GitLab's list of merge requests leaves this empty.
    base_sha: str = field(metadata=_NOT_IN_JSON)
    head: str = field(metadata=_NOT_IN_JSON)
    head_sha: str = field(metadata=_NOT_IN_JSON)
    title: str = field(metadata=_NOT_IN_JSON)
    author: str = field(metadata=_NOT_IN_JSON)
    is_open: bool = field(metadata=_NOT_IN_JSON)
    is_from_fork: bool = field(metadata=_NOT_IN_JSON)
    created_at: datetime = field(metadata=_NOT_IN_JSON)
    updated_at: datetime = field(metadata=_NOT_IN_JSON)
    # Accounts and teams, as far as a list of pull requests tells. `Forge.review_verdicts` is exact.
    asked: tuple[str, ...] = field(metadata=_NOT_IN_JSON)
    # These two are None in a list of pull requests, or while the forge works them out.
    size: PullSize | None = field(metadata=_NOT_IN_JSON)
    conflicts: bool | None = field(metadata=_NOT_IN_JSON)
    is_merged: bool = field(default=False, metadata=_NOT_IN_JSON)
    # Only `Forge.pull` fills this in.
    merge_state: MergeState = field(default="undecided", metadata=_NOT_IN_JSON)

    @property
    def reference(self) -> str:
        return reference_at(self.url, self.number)

    @property
    def ref(self) -> str:
        """Return the ref under which the forge keeps its last commit."""
        return kind_at(self.url).pull_ref.format(self.number)

    @property
    def is_ready(self) -> bool:
        """Whether it is neither a draft nor titled as one."""
        return not self.draft and self.title == without_draft_prefix(self.title)


def without_draft_prefix(title: str) -> str:
    """Return a pull request's title without the `WIP:` that marks a draft."""
    return _DRAFT_PREFIX.sub("", title)


@dataclass(frozen=True, kw_only=True)
class Protection:
    """What a branch requires of a pull request. None is a rule that the token may not read."""

    approvals: int = 0
    counts_stale_approvals: bool | None = True
    # Regular expressions, by the names that people know them by. Each must match a check.
    checks: Mapping[str, str] = field(default_factory=dict)
    allows_behind: bool | None = False
    # Whether a pull request may have rules of its own, so that the forge's "allowed" is final.
    is_overridable: bool = False


@dataclass(frozen=True)
class ReviewVerdict:
    """A request for someone's review, or their verdict on a commit."""

    reviewer: str
    stance: Stance
    sha: str | None = None
    at: datetime | None = None
    # Whether the changes are no longer those that were reviewed.
    is_stale: bool = False
    # False if the forge says that this reviewer's approval does not count.
    is_official: bool = True
    # The accounts in a team that is asked, or why they could not be read.
    members: tuple[str, ...] = ()
    members_error: str | None = None


@dataclass(frozen=True)
class CommitCheck:
    """One check run or commit status on a commit."""

    name: str
    # None for a check that was skipped, which says nothing about the commit.
    state: CheckState | None
    # What the check itself reported.
    report: str = ""
    # What started its run, and on which branch or tag. None where the forge does not tell.
    event: str | None = None
    ref: str | None = None
    # Whether it stands for a workflow whose jobs, which protection names, could not be read.
    hides_jobs: bool = False
    # Whether its pull request goes by a later run of it, so that it counts only for its branch.
    is_replaced: bool = False

    def counts_for(self, branch: str | None) -> bool:
        """Return whether the commit's own arrival on `branch` started this check.

        With no branch, any push of the commit counts, and so does its pull request. A nightly run
        or one that a comment started merely found the commit at the head, and never counts.
        """
        if self.is_replaced and branch is None:
            return False
        if self.event is None or self.event == "merge_group":
            return True
        if self.event == "push":
            return branch is None or self.ref in (None, branch)
        return branch is None and self.event.startswith("pull_request")


@dataclass(frozen=True)
class CommitStatus:
    """A status to set on a commit. `url` is where its details are."""

    name: str
    state: StatusState
    description: str
    url: str


@dataclass(frozen=True)
class Checks:
    """The summary of a commit's checks: the worst state, and the names that fail and pass."""

    state: CheckState
    failing: tuple[str, ...]
    reports: str = field(metadata=_NOT_IN_JSON)
    passing: tuple[str, ...] = field(default=(), metadata=_NOT_IN_JSON)


def summarise_checks(all_checks: Sequence[CommitCheck], branch: str | None = None) -> Checks | None:
    """Sum up the checks that count for `branch`. Return None if there is none."""
    checks = [check for check in all_checks if check.counts_for(branch)]
    states = [check.state for check in checks if check.state]
    if not states:
        return None
    failing = [check for check in checks if check.state == "failing"]
    return Checks(
        state=min(states, key=WORST_FIRST.index),
        failing=tuple(check.name for check in failing),
        reports="\n\n".join(f"{check.name}: {check.report}" for check in failing if check.report),
        passing=tuple(check.name for check in checks if check.state == "passing"),
    )


@dataclass(frozen=True, kw_only=True)
class BranchCommit:
    """A commit on a branch."""

    sha: str
    subject: str
    author: str
    email: str = field(metadata=_NOT_IN_JSON)
    # The author's account, if the forge knows their email.
    account: str | None
    url: str
    parent: str | None = field(metadata=_NOT_IN_JSON)


class FailedStep(NamedTuple):
    """A step of a CI job, with the ISO times of its start and end where the forge gives them."""

    name: str
    started: str | None
    completed: str | None


@dataclass(frozen=True)
class CiJob:
    """One job of a workflow's run."""

    id: int
    # The id of its run.
    run: int
    name: str
    sha: str
    has_failed: bool
    # The first step that failed.
    step: FailedStep | None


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

    @property
    def reference(self) -> str:
        return reference_at(self.url, self.number)


@dataclass(frozen=True, kw_only=True)
class ReviewThread:
    """The place in a pull request's change at which a comment and its replies stand."""

    # The id of the thread's first comment.
    id: int
    path: str
    # None for a thread on a whole file.
    line: int | None
    # Whether `line` is counted in the file as it was before the change.
    is_on_old_side: bool
    # Whether the forge says that the line has changed since. Gitea does not tell.
    is_outdated: bool = False
    # The part of the diff that ends with the line.
    hunk: str


@dataclass(frozen=True, kw_only=True)
class Comment:
    """A comment on an issue or a pull request, or a review."""

    id: int
    url: str
    author: str
    body: str
    at: datetime
    # A review's verdict, in the forge's own word.
    about: str = ""
    # This is set for a comment on a pull request's change.
    thread: ReviewThread | None = None

    @property
    def is_on_pull(self) -> bool:
        return pull_page(self.url) is not None

    @property
    def key(self) -> str:
        """What tells it from all other comments, even once it is edited. Each kind counts apart."""
        if self.thread:
            return f"line {self.id}"
        return f"{'review' if self.about else 'comment'} {self.id}"


@dataclass(frozen=True)
class LineComment:
    """A comment to post on one line of a pull request."""

    path: str
    # The line's number in the file as the pull request leaves it.
    line: int
    body: str
