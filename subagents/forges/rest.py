"""The part of GitHub's API that Gitea has copied."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote

from subagents.forges.client import Client
from subagents.forges.facts import (
    BranchCommit,
    Checks,
    CheckState,
    CiJob,
    Comment,
    CommitCheck,
    ForgeError,
    Issue,
    LineComment,
    MergeState,
    PullRequest,
    ReviewVerdict,
    Size,
    summed_up,
)
from subagents.git.remote import Remote

Json = dict[str, Any]
T = TypeVar("T")

FAILURES = ("failure", "error", "timed_out", "startup_failure")
_MOST_COMMITS = 50
_MOST_ISSUES = 300


class RestForge:
    # In a pull request's address.
    pull_word: ClassVar[str]
    # What makes a list of commits cheap, and one of issues leave out pull requests.
    commit_options: ClassVar[str] = ""
    issue_options: ClassVar[str] = ""
    # What a token needs in order to list a team's members.
    team_scope: ClassVar[str]

    def __init__(self, client: Client, remote: Remote) -> None:
        self._client = client
        self._remote = remote
        self._path = f"/repos/{quote(remote.path, errors='replace')}"
        # By the path that lists them; None for a team whose members the token may not read.
        self._teams: dict[str, list[str] | None] = {}

    @property
    def name(self) -> str:
        return self._client.site.name

    async def account(self) -> str | None:
        try:
            return self._client.oauth_token and await self._client.one("/user", login_of)
        except ForgeError as error:
            if error.status != 403:
                raise
            return None

    async def pulls(self) -> list[PullRequest]:
        def read(pull: Json) -> PullRequest | None:
            return None if pull["base"]["repo"].get("archived") else self._read_pull(pull)

        try:
            listed = await self._client.many(f"{self._path}/pulls?state=open", read)
        except ForgeError as error:
            # Gitea says the same of a repository that is empty, or has them turned off.
            if error.status != 404 or await self._has("pull_requests"):
                raise
            return []
        # One that is opened between two pages pushes another onto both.
        return list({pull.number: pull for pull in listed if pull}.values())

    async def pull(self, number: int) -> PullRequest:
        def read(pull: Json) -> PullRequest:
            return replace(self._read_pull(pull), merge_state=self._merge_state(pull))

        return await self._client.one(f"{self._path}/pulls/{number}", read)

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        raise NotImplementedError

    async def checks(self, sha: str, branch: str | None = None) -> Checks | None:
        return summed_up(await self.all_checks(sha), branch)

    async def history(self, start: str) -> list[BranchCommit]:
        path = f"{self._path}/commits?sha={quote(start, safe='')}{self.commit_options}"
        listed = await self._client.many(path, self._read_commit, most=_MOST_COMMITS)
        by_sha = {commit.sha: commit for commit in listed[1:]}
        line = listed[:1]
        while line and line[-1].parent in by_sha:
            line.append(by_sha.pop(line[-1].parent))
        return line

    async def job_log(self, job: CiJob) -> bytes:
        return await self._client.log(f"{self._path}/actions/jobs/{job.id}/logs")

    async def issues(self) -> list[Issue]:
        path = f"{self._path}/issues?state=all{self.issue_options}"
        listed = await self._client.many(path, self._read_issue, most=_MOST_ISSUES)
        return [issue for issue in listed if not issue.is_pull]

    async def issue(self, number: int) -> Issue:
        return await self._client.one(f"{self._path}/issues/{number}", self._read_issue)

    async def post_review(
        self, number: int, sha: str, body: str, comments: Sequence[LineComment]
    ) -> str:
        placed = [{"path": one.path, "body": one.body} | self._place(one) for one in comments]
        review = {"commit_id": sha, "event": "COMMENT", "body": body, "comments": placed}
        return await self._client.create(f"{self._path}/pulls/{number}/reviews", review)

    async def post_comment(self, number: int, body: str) -> str:
        return await self._client.create(f"{self._path}/issues/{number}/comments", {"body": body})

    async def post_issue(self, title: str, body: str) -> str:
        if not await self._has("issues"):
            raise ForgeError(f"Issues are off in {self._remote.path}. Turn them on in {self.name}.")
        return await self._client.create(f"{self._path}/issues", {"title": title, "body": body})

    async def describe_pull(self, number: int, body: str) -> None:
        await self._client.change(f"{self._path}/pulls/{number}", {"body": body})

    async def _post_pull(self, head: str, base: str, **fields: object) -> str:
        """The address as `pulls` has it: the reply's own goes by the server's name for itself."""
        made = await self._client.create(
            f"{self._path}/pulls", {"head": head, "base": base} | fields
        )
        return f"{self._remote.web}/{self.pull_word}/{made.rpartition('/')[2]}"

    async def _has(self, feature: str) -> bool:
        about = await self._client.one(self._path, dict)
        is_empty = feature == "pull_requests" and about.get("empty")
        return bool(about.get(f"has_{feature}", True) and not is_empty)

    def _place(self, comment: LineComment) -> Json:
        raise NotImplementedError

    def _merge_state(self, pull: Json) -> MergeState:
        raise NotImplementedError

    async def _with_members(self, request: ReviewVerdict, path: str) -> ReviewVerdict:
        """Add to the request for a team's review the members that `path` lists."""
        if path not in self._teams:
            self._teams[path] = await unless_refused(self._client.many(path, login_of))
        members = self._teams[path]
        if members is not None:
            return replace(request, members=tuple(members))
        error = (
            f"The members of {request.reviewer} are not known. {self._client.site.token_variable} "
            f"needs {self.team_scope}, and an account that can see the team."
        )
        return replace(request, members_error=error)

    async def _statuses(self, sha: str) -> list[tuple[CommitCheck, str]]:
        """Return each status with the address that it links to, which may be empty."""
        return await self._client.many(
            f"{self._path}/commits/{sha}/status", _read_status, "statuses"
        )

    async def _jobs(self, run: str) -> list[CiJob]:
        return await self._client.many(f"{self._path}/actions/runs/{run}/jobs", read_job, "jobs")

    def _read_pull(self, pull: Json) -> PullRequest:
        head = pull["head"]
        base = pull["base"]
        number = int(pull["number"])
        counts = [pull.get(name) for name in ("changed_files", "additions", "deletions")]
        owner = self._remote.path.partition("/")[0]
        draft = bool(pull.get("draft"))
        return PullRequest(
            number=number,
            url=f"{self._remote.web}/{self.pull_word}/{number}",
            draft=draft,
            base=base["ref"],
            # Gitea's `base` moves on with the branch, also once this is merged.
            base_sha=pull.get("merge_base") or base["sha"],
            head=head["ref"],
            head_sha=head["sha"],
            title=pull.get("title") or "",
            author=login_of(pull.get("user")),
            is_open=pull["state"] == "open",
            is_from_fork=not head["repo"] or head["repo"]["id"] != base["repo"]["id"],
            created_at=moment_of(pull.get("created_at")),
            updated_at=moment_of(pull.get("updated_at")),
            asked=(
                *map(login_of, pull.get("requested_reviewers") or ()),
                *(f"{owner}/{team['slug']}" for team in pull.get("requested_teams") or ()),
            ),
            size=None if None in counts else Size(*map(int, map(str, counts))),
            # Gitea calls no draft mergeable.
            conflicts=None if draft or pull.get("mergeable") is None else not pull["mergeable"],
            is_merged=bool(pull.get("merged_at")),
        )

    def _read_commit(self, commit: Json) -> BranchCommit:
        author = commit["commit"]["author"] or {}
        parents = commit["parents"]
        return BranchCommit(
            sha=commit["sha"],
            subject=commit["commit"]["message"].partition("\n")[0],
            author=author.get("name", ""),
            email=author.get("email", ""),
            account=(commit["author"] or {}).get("login"),
            url=f"{self._remote.web}/commit/{commit['sha']}",
            parent=parents[0]["sha"] if parents else None,
        )

    def _read_issue(self, issue: Json) -> Issue:
        number = int(issue["number"])
        is_pull = bool(issue.get("pull_request"))
        return Issue(
            number=number,
            url=f"{self._remote.web}/{self.pull_word if is_pull else 'issues'}/{number}",
            title=issue["title"],
            body=issue.get("body") or "",
            author=login_of(issue["user"]),
            is_open=issue["state"] == "open",
            is_pull=is_pull,
        )


async def unless_refused(request: Awaitable[T]) -> T | None:
    """Return the answer, or None if the forge has no such thing or keeps it from this token."""
    try:
        return await request
    except ForgeError as error:
        if error.status not in (401, 403, 404):
            raise
        return None


def login_of(user: Json | None) -> str:
    """A deleted account has none."""
    return str(user["login"]) if user else "ghost"


def moment_of(text: str | None) -> datetime:
    return datetime.fromisoformat(text or "1970-01-01T00:00:00Z")


def state_of(outcome: str | None) -> CheckState | None:
    if outcome in FAILURES:
        return "failing"
    if outcome == "action_required":
        return "waiting"
    if outcome in (None, "pending"):
        return "running"
    if outcome in ("cancelled", "stale"):
        return "cancelled"
    return "passing" if outcome == "success" else None


def read_comment(comment: Json) -> Comment:
    """A comment, or a review."""
    return Comment(
        url=comment["html_url"],
        author=login_of(comment["user"]),
        body=comment.get("body") or "",
        at=moment_of(comment.get("submitted_at") or comment.get("created_at")),
        about=comment.get("path") or comment.get("state", "").lower(),
    )


def in_order(comments: Sequence[Comment]) -> list[Comment]:
    """Without the review that the token's owner is still writing, and requests for one."""
    said = (one for one in comments if one.about not in ("pending", "request_review"))
    return sorted(said, key=lambda one: one.at)


def read_job(job: Json) -> CiJob:
    steps = (step for step in job.get("steps") or () if step.get("conclusion") in FAILURES)
    step = next(((s["name"], s.get("started_at"), s.get("completed_at")) for s in steps), None)
    has_failed = job.get("conclusion") in FAILURES
    return CiJob(int(job["id"]), job["name"], job["head_sha"], has_failed, step)


def _read_status(status: Json) -> tuple[CommitCheck, str]:
    outcome = status.get("state") or status["status"]
    check = CommitCheck(status["context"], state_of(outcome), status["description"] or "")
    return check, status.get("target_url") or ""
