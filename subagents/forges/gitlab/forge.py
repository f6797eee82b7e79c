"""One project on GitLab, whose merge requests are Gofer's pull requests."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from urllib.parse import quote

from subagents.forges.client import Client, Json, no_token_to_write, parse_time
from subagents.forges.facts import (
    BranchCommit,
    Checks,
    CiJob,
    Comment,
    CommitCheck,
    CommitStatus,
    ForgeError,
    Issue,
    LineComment,
    MergeState,
    Protection,
    PullRequest,
    ReviewThread,
    ReviewVerdict,
    summarise_checks,
)
from subagents.forges.forge import MOST_COMMITS, MOST_ISSUES
from subagents.forges.gitlab import approvals, pipelines
from subagents.forges.gitlab.client import GitLabClient
from subagents.forges.gitlab.job_logs import script_part
from subagents.forges.gitlab.notes import ProjectNotes
from subagents.forges.gitlab.project import Project, username_of
from subagents.forges.gitlab.quick_actions import as_plain_text, as_written
from subagents.forges.pages import RunPage
from subagents.git.remote import Remote

_DEVELOPER = 30
_DRAFT_PREFIX = re.compile(r"\A(?:(?:Draft:|\[Draft\]|\(Draft\))\s*)*", re.IGNORECASE)
_BEING_CHECKED = ("checking", "unchecked", "preparing", "approvals_syncing")
# Any other status names a rule that blocks the merge. Those for conflicts, drafts and running
# pipelines tell nothing that is not known without them.
_MERGE_STATES: dict[str, MergeState] = {
    "mergeable": "allowed",
    "need_rebase": "behind",
    **dict.fromkeys(_BEING_CHECKED, "undecided"),
    **dict.fromkeys(("conflict", "draft_status", "ci_still_running", "not_open"), "undecided"),
}


class GitLab:
    """One project on GitLab."""

    name = "GitLab"
    client_class = GitLabClient
    can_rerun = True

    def __init__(self, client: Client, remote: Remote) -> None:
        self._client = client
        self._remote = remote
        self._project = Project(client, remote)
        self._path = self._project.path
        self._notes = ProjectNotes(self._project)
        self._may_write: dict[str, bool] = {}

    async def account(self) -> str | None:
        if not self._client.site.token:
            return None
        return await self._client.get_one("/user", username_of)

    async def require_write_access(self) -> None:
        token = self._client.site.token_variable
        path = self._remote.path
        account = await self.account()
        if account is None:
            raise no_token_to_write(self._client.site, path)
        if await self._is_archived():
            raise ForgeError(f"{path} is archived. Unarchive it, or turn write off.")
        if await self._client.accepts_push(self._remote.web):
            return
        if await self.may_write(account):
            raise ForgeError(f"{token} may not push to {path}. Give it the scope api.")
        raise ForgeError(f"The account of {token} may only read {path}. Make it a Developer there.")

    async def may_write(self, account: str) -> bool:
        """Return whether an account is at least a Developer, in the project or by a group."""
        if account not in self._may_write:
            self._may_write[account] = await self._access_level(account) >= _DEVELOPER
        return self._may_write[account]

    async def pulls(self) -> list[PullRequest]:
        """Return the open merge requests, newest first. An archived project has none."""
        path = f"{self._path}/merge_requests?state=opened"
        try:
            listed = await self._client.get_all(path, self._read_pull)
        except ForgeError as error:
            if error.status != 403 or await self._has_feature("merge_requests"):
                raise
            return []
        if listed and await self._is_archived():
            return []
        # Duplicates are dropped: one that is opened while paging pushes another onto two pages.
        return list({pull.number: pull for pull in listed}.values())

    async def pull(self, number: int) -> PullRequest:
        def read(pull: Json) -> PullRequest:
            status = pull["detailed_merge_status"]
            return replace(
                self._read_pull(pull),
                base_sha=(pull.get("diff_refs") or {}).get("base_sha") or "",
                conflicts=None if status in _BEING_CHECKED else pull["has_conflicts"],
                merge_state=_MERGE_STATES.get(status, "blocked"),
            )

        return await self._client.get_one(self._project.path_of(number), read)

    async def pull_of(self, sha: str) -> int | None:
        listed = await self._project.merge_requests_with(sha)
        return min((pull["iid"] for pull in listed if pull["state"] == "merged"), default=None)

    async def review_verdicts(self, pull: PullRequest) -> list[ReviewVerdict]:
        return await approvals.read_verdicts(self._project, pull)

    async def protection(self, branch: str) -> Protection | None:
        return await approvals.read_protection(self._project, branch)

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        return [result.check for result in await pipelines.results_of_commit(self._project, sha)]

    async def checks(self, sha: str, branch: str | None = None) -> Checks | None:
        return summarise_checks(await self.all_checks(sha), branch)

    async def history(self, start: str) -> list[BranchCommit]:
        path = f"{self._path}/repository/commits?ref_name={quote(start, safe='')}&first_parent=true"
        return await self._client.get_all(path, self._read_commit, most=MOST_COMMITS)

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        results = await pipelines.results_of_commit(self._project, sha)
        return [result.job for result in results if result.job and result.check.counts_for(branch)]

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        """Return the one job, or the jobs of the pipeline, that a web address names."""
        if page.job:
            path = f"{self._path}/jobs/{page.job}"
            return [await self._client.get_one(path, pipelines.read_job)]
        path = f"{self._path}/pipelines/{page.run}"
        pipeline = await self._client.get_one(path, pipelines.read_pipeline)
        results = await pipelines.results_of(self._project, pipeline)
        return [result.job for result in results if result.job]

    async def job_log(self, job: CiJob) -> bytes:
        assert isinstance(job, pipelines.PipelineJob)
        log = await self._client.download_log(f"/projects/{job.project_id}/jobs/{job.id}/trace")
        if not log.strip():
            raise ForgeError(f"GitLab has no log of job {job.name}. Run it again.", 404)
        return await asyncio.to_thread(script_part, log)

    async def rerun_failed_jobs(self, run: int) -> str:
        try:
            await self._client.submit(f"{self._path}/pipelines/{run}/retry", {})
        except ForgeError as error:
            if error.status != 404:
                raise
            raise ForgeError(
                "That pipeline ran in a fork. Ask its owner to retry it.", 404
            ) from None
        return f"{self._remote.web}/-/pipelines/{run}"

    async def set_status(self, sha: str, status: CommitStatus) -> str | None:
        return await pipelines.set_status(self._project, sha, status)

    async def issues(self) -> list[Issue]:
        """Return the latest issues, without the confidential ones, since a channel is public."""
        if not await self._has_feature("issues"):
            return []
        return await self._client.get_all(
            f"{self._path}/issues?confidential=false",
            lambda issue: self._read_issue(issue, is_pull=False),
            most=MOST_ISSUES,
        )

    async def issue(self, number: int, *, is_pull: bool) -> Issue:
        def read(issue: Json) -> Issue:
            if issue.get("confidential"):
                raise ForgeError(f"#{number} is confidential. Read it on GitLab.", 403)
            return self._read_issue(issue, is_pull=is_pull)

        return await self._client.get_one(self._project.path_of(number, is_pull=is_pull), read)

    async def comments(self, issue: Issue) -> list[Comment]:
        return await self._notes.of(issue)

    async def recent_comments(self, since: datetime) -> list[tuple[int, Comment]]:
        return await self._notes.recent(since)

    async def edit_comment(self, issue: Issue, comment_id: int, body: str) -> None:
        await self._notes.edit(issue, comment_id, body)

    async def post_review(
        self, number: int, sha: str, body: str, comments: Sequence[LineComment]
    ) -> str:
        """Post each comment on its line, and then the review's text.

        GitLab's own review would also publish the drafts that the token's owner is writing.
        """
        if comments:
            await self._notes.post_on_lines(number, sha, comments)
        return await self._notes.post(number, body, is_pull=True)

    async def post_comment(self, issue: Issue, body: str) -> str:
        return await self._notes.post(issue.number, body, is_pull=issue.is_pull)

    async def post_reply(self, number: int, thread: ReviewThread, body: str) -> str:
        return await self._notes.reply(number, thread, body)

    async def post_issue(self, title: str, body: str) -> str:
        if not await self._has_feature("issues"):
            raise ForgeError(f"Issues are off in {self._remote.path}. Turn them on in GitLab.")
        fields = {"title": title, "description": as_plain_text(body)}
        number = await self._client.create(f"{self._path}/issues", fields, _number_of)
        return self._project.page_of(number, is_pull=False)

    async def post_pull(self, head: str, base: str, title: str, body: str) -> str:
        fields = {
            "source_branch": head,
            "target_branch": base,
            "title": _as_draft(title),
            "description": as_plain_text(body),
        }
        number = await self._client.create(f"{self._path}/merge_requests", fields, _number_of)
        return self._project.page_of(number)

    async def describe_pull(self, number: int, body: str) -> None:
        await self._change_pull(number, description=as_plain_text(body))

    async def retitle_pull(self, number: int, title: str) -> None:
        is_draft = (await self.pull(number)).draft
        await self._change_pull(number, title=_as_draft(title) if is_draft else title)

    async def mark_ready(self, number: int) -> None:
        pull = await self.pull(number)
        if pull.draft:
            await self._change_pull(number, title=pull.title)

    async def request_review(self, number: int, account: str) -> None:
        """Ask someone to review a merge request. Raise ForgeError unless they are then asked."""
        user_id = await self._id_of(account)
        if user_id:
            reviewers = (await self._project.merge_request(number))["reviewers"]
            others = [reviewer["id"] for reviewer in reviewers if reviewer["id"] != user_id]
            if len(others) < len(reviewers):  # Only a reviewer who is new to the list is asked.
                await self._change_pull(number, reviewer_ids=others)
            # The free tier keeps only the first reviewer, so those who are asked already stay.
            await self._change_pull(number, reviewer_ids=[*others, user_id])
        if account.casefold() not in map(str.casefold, (await self.pull(number)).asked):
            raise ForgeError(
                f"GitLab did not ask {account} for a review. Check the account's name, and that it "
                f"has access to {self._remote.path}. The free tier takes only one reviewer."
            )

    async def _change_pull(self, number: int, **fields: object) -> None:
        await self._client.change(self._project.path_of(number), fields)

    async def _is_archived(self) -> bool:
        return await self._client.get_one(self._path, lambda project: bool(project.get("archived")))

    async def _has_feature(self, feature: str) -> bool:
        """Tell whether the project has `issues` or `merge_requests` turned on."""
        project = await self._client.get_one(self._path, dict)
        return project.get(f"{feature}_access_level") != "disabled"

    async def _id_of(self, account: str) -> int | None:
        path = f"/users?username={quote(account, safe='')}"
        ids = await self._client.get_all(path, lambda user: int(user["id"]))
        return ids[0] if ids else None

    async def _access_level(self, account: str) -> int:
        """Return the number of an account's role, which is 0 for one that is no member."""
        user_id = await self._id_of(account)
        if user_id is None:
            return 0
        try:
            path = f"{self._path}/members/all/{user_id}"
            return await self._client.get_one(path, lambda member: int(member["access_level"]))
        except ForgeError as error:
            if error.status != 404:
                raise
            return 0

    def _read_pull(self, pull: Json) -> PullRequest:
        number = _number_of(pull)
        return PullRequest(
            number=number,
            url=self._project.page_of(number),
            draft=pull["draft"],
            base=pull["target_branch"],
            base_sha="",
            head=pull["source_branch"],
            head_sha=pull["sha"] or "",
            title=_DRAFT_PREFIX.sub("", pull["title"]),
            author=username_of(pull["author"]),
            # It is locked for the moment that a merge takes.
            is_open=pull["state"] in ("opened", "locked"),
            is_from_fork=pull["source_project_id"] != pull["target_project_id"],
            created_at=parse_time(pull["created_at"]),
            updated_at=parse_time(pull["updated_at"]),
            asked=tuple(map(username_of, pull.get("reviewers") or ())),
            # GitLab counts no lines, so the size comes from git alone.
            size=None,
            conflicts=None,
            is_merged=pull["state"] == "merged",
        )

    def _read_commit(self, commit: Json) -> BranchCommit:
        return BranchCommit(
            sha=commit["id"],
            subject=commit["title"],
            author=commit["author_name"],
            email=commit["author_email"],
            account=None,
            url=str(self._remote.commit_url(commit["id"])),
            parent=next(iter(commit["parent_ids"]), None),
        )

    def _read_issue(self, issue: Json, *, is_pull: bool) -> Issue:
        number = _number_of(issue)
        return Issue(
            number=number,
            url=self._project.page_of(number, is_pull=is_pull),
            title=issue["title"],
            body=as_written(issue["description"]),
            author=username_of(issue["author"]),
            is_open=issue["state"] in ("opened", "locked"),
            is_pull=is_pull,
        )


def _as_draft(title: str) -> str:
    return f"Draft: {_DRAFT_PREFIX.sub('', title)}"


def _number_of(issue: Json) -> int:
    """Return the number that people know an issue or a merge request by."""
    return int(issue["iid"])


FORGE = GitLab
