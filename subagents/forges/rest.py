"""The part of GitHub's API that Gitea has copied."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import ClassVar
from urllib.parse import quote

from subagents.forges.client import Client, Json, no_token_to_write, parse_time, unless_refused
from subagents.forges.facts import (
    BranchCommit,
    Checks,
    CheckState,
    CiJob,
    Comment,
    CommitCheck,
    CommitStatus,
    FailedStep,
    ForgeError,
    Issue,
    LineComment,
    MergeState,
    PullRequest,
    PullSize,
    ReviewVerdict,
    summarise_checks,
    without_draft_prefix,
)
from subagents.forges.forge import MOST_COMMITS, MOST_ISSUES
from subagents.git.remote import Remote

FAILURES = ("failure", "error", "timed_out", "startup_failure")
WRITING = ("write", "admin", "owner")


class RestForge:
    """The base class of `GitHub` and `Gitea`, with the requests that are the same on both."""

    # Query parameters that make a list of commits cheap, and keep pull requests out of issues.
    commit_options: ClassVar[str] = ""
    issue_options: ClassVar[str] = ""
    # What a token needs in order to list a team's members.
    team_scope: ClassVar[str]
    # What a token needs in order to push, and to open a pull request.
    push_scope: ClassVar[str]

    def __init__(self, client: Client, remote: Remote) -> None:
        self._client = client
        self._remote = remote
        self._path = f"/repos/{quote(remote.path, errors='replace')}"
        # Each team's members, by the path that lists them; None if the token may not read them.
        self._teams: dict[str, list[str] | None] = {}
        self._may_write: dict[str, bool] = {}

    @property
    def name(self) -> str:
        return self._client.site.name

    async def account(self) -> str | None:
        """Return the login of the token's owner, or None if there is no token that may read it."""
        if not await self._client.site.current_token():
            return None
        try:
            return await self._client.get_one("/user", login_of)
        except ForgeError as error:
            if error.status != 403:
                raise
            return None

    async def require_write_access(self) -> None:
        """Raise ForgeError, with the fix, unless the token may push. This writes nothing."""
        token = self._client.site.token_variable
        path = self._remote.path
        if not await self._client.site.current_token():
            raise no_token_to_write(self._client.site, path)
        repository = await self._client.get_one(self._path, dict)
        if repository.get("archived"):
            raise ForgeError(f"{path} is archived. Unarchive it, or turn write off.")
        # These permissions are the account's, and the token itself may have fewer. A token that
        # has no account, as an app's, is said to have none at all.
        permissions = repository.get("permissions") or {}
        has_account = permissions.get("pull", True)
        if has_account and not permissions.get("push", True):
            raise ForgeError(
                f"The account of {token} may only read {path}. Give it write access there."
            )
        if not await self._client.accepts_push(self._remote.web):
            raise ForgeError(f"{token} may not push to {path}. Give it {self.push_scope}.")

    async def may_write(self, account: str) -> bool:
        """Return whether an account may push to the repository. The forge is asked only once."""
        if account not in self._may_write:
            self._may_write[account] = await self._ask_if_writer(account)
        return self._may_write[account]

    async def pulls(self) -> list[PullRequest]:
        """Return the open pull requests, newest first. An archived repository has none."""

        def read(pull: Json) -> PullRequest | None:
            return None if pull["base"]["repo"].get("archived") else self._read_pull(pull)

        try:
            listed = await self._client.get_all(f"{self._path}/pulls?state=open", read)
        except ForgeError as error:
            # Gitea also answers 404 for a repository that is empty or has pull requests turned off.
            if error.status != 404 or await self._has_feature("pull_requests"):
                raise
            return []
        # Duplicates are dropped: a pull request opened while paging pushes another onto two pages.
        return list({pull.number: pull for pull in listed if pull}.values())

    async def pull(self, number: int) -> PullRequest:
        def read(pull: Json) -> PullRequest:
            return replace(self._read_pull(pull), merge_state=self._merge_state(pull))

        return await self._client.get_one(f"{self._path}/pulls/{number}", read)

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        raise NotImplementedError

    async def checks(self, sha: str, branch: str | None = None) -> Checks | None:
        return summarise_checks(await self.all_checks(sha), branch)

    async def history(self, start: str) -> list[BranchCommit]:
        """Return the last few first-parent commits of a branch or commit, newest first."""
        path = f"{self._path}/commits?sha={quote(start, safe='')}{self.commit_options}"
        listed = await self._client.get_all(path, self._read_commit, most=MOST_COMMITS)
        by_sha = {commit.sha: commit for commit in listed[1:]}
        first_parents = listed[:1]
        while first_parents and first_parents[-1].parent in by_sha:
            first_parents.append(by_sha.pop(first_parents[-1].parent))
        return first_parents

    async def job_log(self, job: CiJob) -> bytes:
        return await self._client.download_log(f"{self._path}/actions/jobs/{job.id}/logs")

    async def issues(self) -> list[Issue]:
        path = f"{self._path}/issues?state=all{self.issue_options}"
        listed = await self._client.get_all(path, self._read_issue, most=MOST_ISSUES)
        return [issue for issue in listed if not issue.is_pull]

    async def issue(self, number: int, *, is_pull: bool) -> Issue:
        return await self._client.get_one(f"{self._path}/issues/{number}", self._read_issue)

    async def recent_comments(self, since: datetime) -> list[tuple[int, Comment]]:
        def read(comment: Json) -> tuple[int, Comment]:
            page = comment.get("issue_url") or comment["pull_request_url"]
            return int(page.rpartition("/")[2]), read_comment(comment)

        path = f"{self._path}/issues/comments?since={since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        return await self._client.get_all(path, read)

    async def set_status(self, sha: str, status: CommitStatus) -> str | None:
        fields = {
            "context": status.name,
            "state": status.state,
            "description": status.description,
            "target_url": status.url,
        }
        await self._client.submit(f"{self._path}/statuses/{sha}", fields)
        return None

    async def edit_comment(self, issue: Issue, comment_id: int, body: str) -> None:
        await self._client.change(f"{self._path}/issues/comments/{comment_id}", {"body": body})

    async def post_review(
        self, number: int, sha: str, body: str, comments: Sequence[LineComment]
    ) -> str:
        """Post a review that neither approves nor objects, and return its address."""
        line_comments = [
            {"path": comment.path, "body": comment.body} | self._comment_position(comment)
            for comment in comments
        ]
        review = {"commit_id": sha, "event": "COMMENT", "body": body, "comments": line_comments}
        return await self._create(f"{self._path}/pulls/{number}/reviews", review)

    async def post_comment(self, issue: Issue, body: str) -> str:
        return await self._create(f"{self._path}/issues/{issue.number}/comments", {"body": body})

    async def post_issue(self, title: str, body: str) -> str:
        if not await self._has_feature("issues"):
            raise ForgeError(f"Issues are off in {self._remote.path}. Turn them on in {self.name}.")
        return await self._create(f"{self._path}/issues", {"title": title, "body": body})

    async def describe_pull(self, number: int, body: str) -> None:
        await self._client.change(f"{self._path}/pulls/{number}", {"body": body})

    async def retitle_pull(self, number: int, title: str) -> None:
        """Replace a pull request's title. One that is titled `WIP:` keeps that prefix."""
        old_title = (await self.pull(number)).title
        prefix = old_title.removesuffix(without_draft_prefix(old_title))
        await self._client.change(f"{self._path}/pulls/{number}", {"title": prefix + title})

    async def mark_ready(self, number: int) -> None:
        """Take the `WIP:` out of a pull request's title, if it has one."""
        old_title = (await self.pull(number)).title
        title = without_draft_prefix(old_title)
        if title != old_title:
            await self._client.change(f"{self._path}/pulls/{number}", {"title": title})

    async def request_review(self, number: int, account: str) -> None:
        """Ask someone to review a pull request. Raise ForgeError unless they are then asked."""
        path = f"{self._path}/pulls/{number}/requested_reviewers"
        try:
            await self._client.submit(path, {"reviewers": [account]})
        except ForgeError as error:
            if error.status != 404:  # Gitea answers so for an account that does not exist.
                raise
        asked = (await self.pull(number)).asked
        if account.casefold() not in map(str.casefold, asked):
            raise ForgeError(
                f"{self.name} did not ask {account} for a review. Check the account's name, and "
                f"that it has access to {self._remote.path}."
            )

    async def _ask_if_writer(self, account: str) -> bool:
        path = f"{self._path}/collaborators/{quote(account, safe='')}/permission"
        try:
            return await self._client.get_one(path, lambda reply: reply["permission"] in WRITING)
        except ForgeError as error:
            if error.status != 404:
                raise
            return False

    async def _post_pull(self, head: str, base: str, **fields: object) -> str:
        """Open a pull request, and return its address in the form that `pulls` gives.

        The address in the reply uses the server's own name for itself, which may differ.
        """
        url = await self._create(f"{self._path}/pulls", {"head": head, "base": base} | fields)
        return self._pull_url(int(url.rpartition("/")[2]))

    def _pull_url(self, number: int) -> str:
        return str(self._remote.pull_url(number))

    async def _create(self, path: str, fields: Json) -> str:
        """Post `fields` to `path`, and return the web address of what was created."""
        return await self._client.create(path, fields, lambda made: str(made["html_url"]))

    async def _has_feature(self, feature: str) -> bool:
        """Tell whether the repository can have `issues` or `pull_requests`."""
        repository = await self._client.get_one(self._path, dict)
        if feature == "pull_requests" and repository.get("empty"):
            return False
        return bool(repository.get(f"has_{feature}", True))

    def _comment_position(self, comment: LineComment) -> Json:
        """Return the fields that place a review's comment on its line."""
        raise NotImplementedError

    def _merge_state(self, pull: Json) -> MergeState:
        """Return what the forge says about merging a pull request."""
        raise NotImplementedError

    async def _with_members(self, request: ReviewVerdict, path: str) -> ReviewVerdict:
        """Add to the request for a team's review the members that `path` lists."""
        if path not in self._teams:
            self._teams[path] = await unless_refused(self._client.get_all(path, login_of))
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
        return await self._client.get_all(
            f"{self._path}/commits/{sha}/status", _read_status, "statuses"
        )

    async def _run_jobs(self, run: str) -> list[CiJob]:
        return await self._client.get_all(f"{self._path}/actions/runs/{run}/jobs", read_job, "jobs")

    def _read_pull(self, pull: Json) -> PullRequest:
        head = pull["head"]
        base = pull["base"]
        number = int(pull["number"])
        owner = self._remote.path.partition("/")[0]
        reviewers = [login_of(user) for user in pull.get("requested_reviewers") or ()]
        teams = [f"{owner}/{team['slug']}" for team in pull.get("requested_teams") or ()]
        draft = bool(pull.get("draft"))
        # Gitea calls no draft mergeable, so for a draft its answer says nothing of conflicts.
        mergeable = None if draft else pull.get("mergeable")
        return PullRequest(
            number=number,
            url=self._pull_url(number),
            draft=draft,
            base=base["ref"],
            # Gitea's `base` moves on with the branch, even after the merge.
            base_sha=pull.get("merge_base") or base["sha"],
            head=head["ref"],
            head_sha=head["sha"],
            title=pull.get("title") or "",
            author=login_of(pull.get("user")),
            is_open=pull["state"] == "open",
            is_from_fork=not head["repo"] or head["repo"]["id"] != base["repo"]["id"],
            created_at=parse_time(pull.get("created_at")),
            updated_at=parse_time(pull.get("updated_at")),
            asked=(*reviewers, *teams),
            size=_read_size(pull),
            conflicts=None if mergeable is None else not mergeable,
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
            url=self._pull_url(number) if is_pull else f"{self._remote.web}/issues/{number}",
            title=issue["title"],
            body=issue.get("body") or "",
            author=login_of(issue["user"]),
            is_open=issue["state"] == "open",
            is_pull=is_pull,
        )


def login_of(user: Json | None) -> str:
    """Return a user's login, or `ghost` for an account that was deleted."""
    return str(user["login"]) if user else "ghost"


def state_of(outcome: str | None) -> CheckState | None:
    """Translate a status's state or a run's conclusion. A skipped or neutral one gives None."""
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
    """Convert the API's JSON for a comment, or for a review."""
    return Comment(
        id=int(comment["id"]),
        url=comment["html_url"],
        author=login_of(comment["user"]),
        body=comment.get("body") or "",
        at=parse_time(comment.get("submitted_at") or comment.get("created_at")),
        about=comment.get("state", "").lower(),
    )


def visible_in_order(comments: Sequence[Comment]) -> list[Comment]:
    """Sort comments by time, leaving out review requests and the owner's unfinished review."""
    visible = (
        comment for comment in comments if comment.about not in ("pending", "request_review")
    )
    return sorted(visible, key=lambda comment: comment.at)


def read_job(job: Json) -> CiJob:
    """Convert the API's JSON for a job of a workflow's run."""
    return CiJob(
        id=int(job["id"]),
        run=int(job["run_id"]),
        name=job["name"],
        sha=job["head_sha"],
        has_failed=job.get("conclusion") in FAILURES,
        step=_first_failed_step(job),
    )


def _first_failed_step(job: Json) -> FailedStep | None:
    for step in job.get("steps") or ():
        if step.get("conclusion") in FAILURES:
            return FailedStep(step["name"], step.get("started_at"), step.get("completed_at"))
    return None


def _read_size(pull: Json) -> PullSize | None:
    """Return a pull request's size, or None if the JSON lacks it, as it does in a list."""
    if any(pull.get(name) is None for name in ("changed_files", "additions", "deletions")):
        return None
    return PullSize(int(pull["changed_files"]), int(pull["additions"]), int(pull["deletions"]))


def _read_status(status: Json) -> tuple[CommitCheck, str]:
    """Convert the API's JSON for a commit status, and return it with the address it links to."""
    outcome = status.get("state") or status["status"]
    check = CommitCheck(status["context"], state_of(outcome), status["description"] or "")
    return check, status.get("target_url") or ""
