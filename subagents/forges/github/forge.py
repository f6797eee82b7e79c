"""Where GitHub's API has more than Gitea's, or differs."""

from dataclasses import replace
from urllib.parse import quote

from subagents.base.concurrency import together
from subagents.forges.facts import (
    CiJob,
    Comment,
    CommitCheck,
    ForgeError,
    Issue,
    LineComment,
    MergeState,
    Protection,
    PullRequest,
    ReviewVerdict,
    Stance,
)
from subagents.forges.github.checks import (
    Run,
    check_of_status,
    checks_of_runs,
    newest,
    read_check_run,
    read_workflow_run,
)
from subagents.forges.github.protection import read_protection
from subagents.forges.pages import RunPage
from subagents.forges.rest import (
    Json,
    RestForge,
    in_order,
    login_of,
    moment_of,
    read_comment,
    read_job,
)

_STANCES: dict[str, Stance] = {
    "APPROVED": "approves",
    "CHANGES_REQUESTED": "objects",
    "DISMISSED": "withdrawn",
}
# Conflicts, drafts and failing checks are known without it.
_MERGE_STATES: dict[str, MergeState] = {
    "clean": "allowed",
    "has_hooks": "allowed",
    "unstable": "allowed",
    "behind": "behind",
    "blocked": "blocked",
}


class GitHub(RestForge):
    pull_word = "pull"
    team_scope = "to read the organisation's Members (read:org)"

    async def review_verdicts(self, pull: PullRequest) -> list[ReviewVerdict]:
        path = f"{self._path}/pulls/{pull.number}/reviews"
        given = await self._client.many(path, lambda review: _read_verdict(review, pull))
        # A request ends with its review, so one that is still listed is the newer.
        asked = [await self._request_to(name) for name in pull.asked]
        return [*filter(None, given), *asked]

    async def protection(self, branch: str) -> Protection | None:
        return await read_protection(self._client, self._path, branch)

    async def pull_of(self, sha: str) -> int | None:
        path = f"{self._path}/commits/{sha}/pulls"
        return min(await self._client.many(path, lambda pull: int(pull["number"])), default=None)

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        runs, statuses = await together(self._check_runs(sha), self._statuses(sha))
        try:
            workflows = await self._workflows(sha)
        except ForgeError as error:
            # Without the workflows, a nightly's job cannot be told from a push's.
            needs_them = runs is None or any(run.is_job for run in runs)
            if needs_them or error.status not in (403, 404):
                raise
            workflows = []
        if runs is None:
            checks = [replace(run.check, hides_jobs=True) for run in newest(workflows)]
        else:
            checks = checks_of_runs(runs, workflows)
        return checks + [check_of_status(status, link, workflows) for status, link in statuses]

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        jobs = []
        for run in newest(await self._workflows(sha)):
            # A job fails before its run ends, so unfinished runs count too.
            if run.check.counts_for(branch) and run.check.state not in ("passing", None):
                jobs += await self._jobs(str(run.id))
        return jobs

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        if page.job:
            return [await self._client.one(f"{self._path}/actions/jobs/{page.job}", read_job)]
        return await self._jobs(
            f"{page.run}/attempts/{page.attempt}" if page.attempt else str(page.run)
        )

    async def comments(self, issue: Issue) -> list[Comment]:
        kinds = ("issues/{}/comments", "pulls/{}/reviews", "pulls/{}/comments")
        paths = (
            f"{self._path}/{kind.format(issue.number)}"
            for kind in kinds[: 3 if issue.is_pull else 1]
        )
        lists = await together(*(self._client.many(path, read_comment) for path in paths))
        return in_order([comment for found in lists for comment in found])

    async def post_pull(self, head: str, base: str, title: str, body: str) -> str:
        try:
            return await self._post_pull(head, base, title=title, body=body, draft=True)
        except ForgeError as error:
            if "Draft pull requests are not supported" not in str(error):
                raise
            return await self._post_pull(head, base, title=f"WIP: {title}", body=body)

    def _place(self, comment: LineComment) -> Json:
        return {"line": comment.line, "side": "RIGHT"}

    def _merge_state(self, pull: Json) -> MergeState:
        return _MERGE_STATES.get(pull.get("mergeable_state", ""), "undecided")

    async def _request_to(self, name: str) -> ReviewVerdict:
        request = ReviewVerdict(name, "asked")
        organisation, _, team = name.partition("/")
        if not team:
            return request
        path = f"/orgs/{quote(organisation)}/teams/{quote(team)}/members"
        return await self._with_members(request, path)

    async def _check_runs(self, sha: str) -> list[Run] | None:
        """Return None for a fine-grained token, which may be refused them and read workflows."""
        path = f"{self._path}/commits/{sha}/check-runs"
        try:
            return await self._client.many(path, read_check_run, "check_runs")
        except ForgeError as error:
            if error.status != 403:
                raise
            return None

    async def _workflows(self, sha: str) -> list[Run]:
        path = f"{self._path}/actions/runs?head_sha={sha}"
        return await self._client.many(path, read_workflow_run, "workflow_runs")


def _read_verdict(review: Json, pull: PullRequest) -> ReviewVerdict | None:
    stance = _STANCES.get(review["state"])
    if not stance:
        return None
    sha = review["commit_id"]
    at = moment_of(review.get("submitted_at"))
    return ReviewVerdict(login_of(review["user"]), stance, sha, at, is_stale=sha != pull.head_sha)
