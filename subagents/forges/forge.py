"""The interface that every kind of forge implements."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from subagents.forges.facts import (
    BranchCommit,
    Checks,
    CiJob,
    Comment,
    CommitCheck,
    CommitStatus,
    Issue,
    LineComment,
    Protection,
    PullRequest,
    ReviewThread,
    ReviewVerdict,
)
from subagents.forges.pages import RunPage

# `history` and `issues` list at most this many.
MOST_COMMITS = 50
MOST_ISSUES = 300


class Forge(Protocol):
    """One repository on a forge. Every failure is a `ForgeError`."""

    @property
    def name(self) -> str:
        """Return the forge's name for use in a sentence, such as `GitHub`."""

    @property
    def can_rerun(self) -> bool:
        """Return whether the forge's API can start failed jobs again."""

    async def account(self) -> str | None:
        """Return the login of the token's owner, or None if the token may not read it."""

    async def require_write_access(self) -> None:
        """Raise ForgeError, with the fix, unless the token may push. This writes nothing."""

    async def may_write(self, account: str) -> bool:
        """Return whether an account may push to the repository."""

    async def pulls(self) -> list[PullRequest]:
        """Return the open pull requests, newest first."""

    async def pull(self, number: int) -> PullRequest: ...

    async def pull_of(self, sha: str) -> int | None:
        """Return the number of the pull request that brought a commit, if there is one."""

    async def review_verdicts(self, pull: PullRequest) -> list[ReviewVerdict]:
        """Return a pull request's reviews and review requests, oldest first.

        A reviewer's last entry is the one that holds.
        """

    async def protection(self, branch: str) -> Protection | None:
        """Return what a merge into the branch requires, or None if it is unprotected."""

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        """Return the newest run of each of a commit's checks, whatever started it."""

    async def checks(self, sha: str, branch: str | None = None) -> Checks | None:
        """Sum up the checks of a commit that its arrival on `branch` started, if it has any.

        With no branch, the checks of any push of the commit count, and those of its pull request.
        """

    async def history(self, start: str) -> list[BranchCommit]:
        """Return the last few first-parent commits of a branch or commit, newest first."""

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        """Return the jobs of the runs that count, as for `checks`."""

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]: ...

    async def job_log(self, job: CiJob) -> bytes: ...

    async def rerun_failed_jobs(self, run: int) -> str:
        """Start a run's failed jobs again, and return the run's address."""

    async def issues(self) -> list[Issue]:
        """Return the latest issues, open or closed, without pull requests."""

    async def issue(self, number: int, *, is_pull: bool) -> Issue:
        """Return an issue, or the opening of a pull request.

        `is_pull` says which is meant. A forge that numbers both in one row returns what it has.
        """

    async def comments(self, issue: Issue) -> list[Comment]:
        """Return the comments, oldest first. For a pull request, reviews are included."""

    async def recent_comments(self, since: datetime) -> list[tuple[int, Comment]]:
        """Return the plain comments written or edited since a time, with their issues' numbers."""

    async def set_status(self, sha: str, status: CommitStatus) -> str | None:
        """Set a commit's status, in place of any with the same name.

        Where the forge has no safe place for it, return why, as that follows "because".
        """

    async def edit_comment(self, issue: Issue, comment_id: int, body: str) -> None:
        """Replace the text of a plain comment on an issue or a pull request."""

    async def post_review(
        self, number: int, sha: str, body: str, comments: Sequence[LineComment]
    ) -> str:
        """Post a review that neither approves nor objects, and return its address."""

    async def post_comment(self, issue: Issue, body: str) -> str:
        """Comment on an issue or a pull request, and return the comment's address."""

    async def post_reply(self, number: int, thread: ReviewThread, body: str) -> str:
        """Answer in a thread of a pull request, and return the answer's address."""

    async def post_issue(self, title: str, body: str) -> str:
        """Open an issue, and return its address."""

    async def post_pull(self, head: str, base: str, title: str, body: str) -> str:
        """Open a pull request, as a draft where the forge has drafts, and return its address."""

    async def describe_pull(self, number: int, body: str) -> None:
        """Replace a pull request's description."""

    async def retitle_pull(self, number: int, title: str) -> None:
        """Replace a pull request's title. A prefix that marks a draft stays."""

    async def mark_ready(self, number: int) -> None:
        """Make a draft ready for review. Any other pull request stays as it is."""

    async def request_review(self, number: int, account: str) -> None:
        """Ask someone to review a pull request."""
