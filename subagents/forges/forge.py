"""What Gofer asks of a forge about one repository. Every failure is a `ForgeError`."""

from collections.abc import Sequence
from typing import Protocol

from subagents.forges.facts import (
    BranchCommit,
    Checks,
    CiJob,
    Comment,
    CommitCheck,
    Issue,
    LineComment,
    Protection,
    PullRequest,
    ReviewVerdict,
)
from subagents.forges.pages import RunPage


class Forge(Protocol):
    @property
    def name(self) -> str:
        """For a sentence, such as `GitHub`."""

    async def account(self) -> str | None:
        """Whose token it is, if the token may tell."""

    async def pulls(self) -> list[PullRequest]:
        """The open ones, newest first."""

    async def pull(self, number: int) -> PullRequest: ...

    async def pull_of(self, sha: str) -> int | None:
        """The number of the one that brought a commit."""

    async def review_verdicts(self, pull: PullRequest) -> list[ReviewVerdict]:
        """Oldest first, so a reviewer's last one holds."""

    async def protection(self, branch: str) -> Protection | None:
        """Return what a merge into the branch requires, or None if it is unprotected."""

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        """Return the newest run of each of a commit's checks, whatever started it."""

    async def checks(self, sha: str, branch: str | None = None) -> Checks | None:
        """Sum up those that count: see `CommitCheck.counts_for`."""

    async def history(self, start: str) -> list[BranchCommit]:
        """The last few first parents of a branch or commit, newest first."""

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        """Return the jobs of the runs that count, as for `checks`."""

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]: ...

    async def job_log(self, job: CiJob) -> bytes: ...

    async def issues(self) -> list[Issue]:
        """The latest ones, open or closed, without pull requests."""

    async def issue(self, number: int) -> Issue: ...

    async def comments(self, issue: Issue) -> list[Comment]:
        """Oldest first. A pull request's include its reviews and their comments."""

    async def post_review(
        self, number: int, sha: str, body: str, comments: Sequence[LineComment]
    ) -> str:
        """One review that neither approves nor objects. Each `post_` gives the new address."""

    async def post_comment(self, number: int, body: str) -> str: ...

    async def post_issue(self, title: str, body: str) -> str: ...

    async def post_pull(self, head: str, base: str, title: str, body: str) -> str:
        """A draft, where the forge has drafts."""

    async def describe_pull(self, number: int, body: str) -> None:
        """Replace its description."""
