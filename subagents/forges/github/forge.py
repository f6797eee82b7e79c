"""The parts of GitHub's API that Gitea's lacks, or has in another form."""

from dataclasses import replace
from urllib.parse import quote

from subagents.base.concurrency import together
from subagents.forges.client import Json, parse_time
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
    ReviewThread,
    ReviewVerdict,
    Stance,
)
from subagents.forges.github import AppInstallation
from subagents.forges.github.app import app_account
from subagents.forges.github.checks import (
    GitHubRun,
    check_of_status,
    checks_of_runs,
    newest_runs,
    read_check_run,
    read_workflow_run,
)
from subagents.forges.github.protection import read_protection
from subagents.forges.pages import RunPage
from subagents.forges.rest import RestForge, login_of, read_comment, read_job, visible_in_order
from subagents.forges.rest_client import RestClient

_STANCES: dict[str, Stance] = {
    "APPROVED": "approves",
    "CHANGES_REQUESTED": "objects",
    "DISMISSED": "withdrawn",
}
# The other states, for conflicts and drafts, tell nothing that is not known without them.
_MERGE_STATES: dict[str, MergeState] = {
    "clean": "allowed",
    "has_hooks": "allowed",
    "unstable": "allowed",
    "behind": "behind",
    "blocked": "blocked",
}
_MARK_READY = """\
mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}"""


class GitHub(RestForge):
    """One repository on GitHub."""

    client_class = RestClient
    can_rerun = True
    team_scope = "to read the organisation's Members (read:org)"
    push_scope = "write access to Contents and Pull requests (or the scope repo)"

    async def account(self) -> str | None:
        site = self._client.site
        if isinstance(site, AppInstallation):
            return await app_account(site)
        return await super().account()

    async def review_verdicts(self, pull: PullRequest) -> list[ReviewVerdict]:
        """Return a pull request's reviews, oldest first, and then its open review requests."""
        path = f"{self._path}/pulls/{pull.number}/reviews"
        reviews = await self._client.get_all(path, lambda review: _read_verdict(review, pull))
        # GitHub drops a request once it is answered, so a listed request is newer than any review.
        requests = [await self._review_request(name) for name in pull.asked]
        return [*filter(None, reviews), *requests]

    async def protection(self, branch: str) -> Protection | None:
        return await read_protection(self._client, self._path, branch)

    async def pull_of(self, sha: str) -> int | None:
        path = f"{self._path}/commits/{sha}/pulls"
        return min(await self._client.get_all(path, lambda pull: int(pull["number"])), default=None)

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        """Return the newest run of each of a commit's checks, and its statuses.

        If the token may not read check runs, each workflow stands in for its jobs.
        """
        was_refused = self._check_runs_subject in self._client.refusals
        if was_refused:
            runs = None
            statuses = await self._statuses(sha)
        else:
            runs, statuses = await together(self._check_runs(sha), self._statuses(sha))
        try:
            workflows = await self._workflows(sha)
        except ForgeError as error:
            # Without the workflows, a nightly's job cannot be told from a push's.
            needs_workflows = runs is None or any(run.is_job for run in runs)
            if needs_workflows or error.status not in (403, 404):
                raise
            workflows = []
        if runs is None and not was_refused:
            # The rest was readable, so the refusal is of check runs, and not of the repository.
            self._client.refusals.add(self._check_runs_subject)
        if runs is None:
            checks = [replace(run.check, hides_jobs=True) for run in newest_runs(workflows)]
        else:
            checks = checks_of_runs(runs, workflows)
        return checks + [check_of_status(status, link, workflows) for status, link in statuses]

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        """Return the jobs of the newest runs that count for `branch` and have not passed."""
        jobs = []
        for run in newest_runs(await self._workflows(sha)):
            # A job fails before its run ends, so unfinished runs count too.
            if run.check.counts_for(branch) and run.check.state not in ("passing", None):
                jobs += await self._run_jobs(str(run.id))
        return jobs

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        """Return the one job, or the jobs of the attempt or run, that a web address names."""
        if page.job:
            return [await self._client.get_one(f"{self._path}/actions/jobs/{page.job}", read_job)]
        if page.attempt:
            return await self._run_jobs(f"{page.run}/attempts/{page.attempt}")
        return await self._run_jobs(str(page.run))

    async def rerun_failed_jobs(self, run: int) -> str:
        await self._client.submit(f"{self._path}/actions/runs/{run}/rerun-failed-jobs", {})
        return f"{self._remote.web}/actions/runs/{run}"

    async def comments(self, issue: Issue) -> list[Comment]:
        """Return the comments, oldest first. For a pull request, reviews are included."""
        paths = [f"{self._path}/issues/{issue.number}/comments"]
        if issue.is_pull:
            paths.append(f"{self._path}/pulls/{issue.number}/reviews")
            paths.append(f"{self._path}/pulls/{issue.number}/comments")
        lists = await together(*(self._client.get_all(path, _read_comment) for path in paths))
        return visible_in_order([comment for comments in lists for comment in comments])

    async def post_reply(self, number: int, thread: ReviewThread, body: str) -> str:
        path = f"{self._path}/pulls/{number}/comments/{thread.id}/replies"
        return await self._create(path, {"body": body})

    async def post_pull(self, head: str, base: str, title: str, body: str) -> str:
        """Open a draft pull request, or one titled `WIP:` where drafts are not available."""
        try:
            return await self._post_pull(head, base, title=title, body=body, draft=True)
        except ForgeError as error:
            if "Draft pull requests are not supported" not in str(error):
                raise
            return await self._post_pull(head, base, title=f"WIP: {title}", body=body)

    async def mark_ready(self, number: int) -> None:
        """Make a draft ready for review, which only the GraphQL API can do."""
        draft_id = await self._client.get_one(
            f"{self._path}/pulls/{number}",
            lambda pull: pull["node_id"] if pull.get("draft") else None,
        )
        if draft_id:
            url = f"{self._client.site.api.removesuffix('/v3')}/graphql"
            await self._client.submit(url, {"query": _MARK_READY, "variables": {"id": draft_id}})
        await super().mark_ready(number)

    def _comment_position(self, comment: LineComment) -> Json:
        return {"line": comment.line, "side": "RIGHT"}

    def _merge_state(self, pull: Json) -> MergeState:
        return _MERGE_STATES.get(pull.get("mergeable_state", ""), "undecided")

    async def _review_request(self, name: str) -> ReviewVerdict:
        """Return the request for a review by `name`, with its members if it is a team."""
        request = ReviewVerdict(name, "asked")
        organisation, _, team = name.partition("/")
        if not team:
            return request
        path = f"/orgs/{quote(organisation)}/teams/{quote(team)}/members"
        return await self._with_members(request, path)

    @property
    def _check_runs_subject(self) -> str:
        return f"{self._path.lower()}/check-runs"

    async def _check_runs(self, sha: str) -> list[GitHubRun] | None:
        """Return a commit's check runs, or None if the token is refused them.

        A fine-grained token may be refused them and still read workflows.
        """
        path = f"{self._path}/commits/{sha}/check-runs"
        try:
            return await self._client.get_all(path, read_check_run, "check_runs")
        except ForgeError as error:
            # A rate limit's error has no status.
            if error.status != 403 or "SAML" in str(error):
                raise
            return None

    async def _workflows(self, sha: str) -> list[GitHubRun]:
        path = f"{self._path}/actions/runs?head_sha={sha}"
        return await self._client.get_all(path, read_workflow_run, "workflow_runs")


def _read_comment(comment: Json) -> Comment:
    """Convert a comment or a review. A comment on the change gets its thread."""
    if not comment.get("path"):
        return read_comment(comment)
    # Once a push has changed the line, only the number that it had at first is left.
    line = comment.get("line") or comment.get("original_line")
    is_on_file = comment.get("subject_type") == "file"
    thread = ReviewThread(
        id=int(comment.get("in_reply_to_id") or comment["id"]),
        path=comment["path"],
        line=None if is_on_file else line,
        is_on_old_side=comment.get("side") == "LEFT",
        is_outdated=bool(line) and not comment.get("line"),
        hunk=comment.get("diff_hunk") or "",
    )
    return replace(read_comment(comment), thread=thread)


def _read_verdict(review: Json, pull: PullRequest) -> ReviewVerdict | None:
    """Convert a review, or return None for one that takes no stance, such as a comment."""
    stance = _STANCES.get(review["state"])
    if not stance:
        return None
    sha = review["commit_id"]
    submitted_at = parse_time(review.get("submitted_at"))
    return ReviewVerdict(
        login_of(review["user"]), stance, sha, submitted_at, is_stale=sha != pull.head_sha
    )


FORGE = GitHub
