"""Where GitHub's API has more than Gitea's, or differs."""

from dataclasses import dataclass
from typing import Any

from subagents.base.concurrency import together
from subagents.forges.facts import (
    Checks,
    CiJob,
    Comment,
    CommitCheck,
    ForgeError,
    Issue,
    LineComment,
    Opinion,
    PullRequest,
    Stance,
    summed_up,
)
from subagents.forges.pages import RunPage
from subagents.forges.rest import (
    Json,
    RestForge,
    in_order,
    login_of,
    moment_of,
    read_comment,
    read_job,
    state_of,
)

_STANCES: dict[str, Stance] = {
    "APPROVED": "approves",
    "CHANGES_REQUESTED": "objects",
    "DISMISSED": "withdrawn",
}


@dataclass(frozen=True)
class _CheckRun:
    """A check run, or a whole workflow's."""

    id: int
    check: CommitCheck
    suite: int | None
    # The app, or the workflow and its event.
    source: Any


class GitHub(RestForge):
    pull_word = "pull"

    async def opinions(self, pull: PullRequest) -> list[Opinion]:
        given = await self._client.many(f"{self._path}/pulls/{pull.number}/reviews", _read_opinion)
        # A request ends with its review, so one that is still listed is the newer.
        return [*filter(None, given), *(Opinion(name, "asked") for name in pull.asked)]

    async def pull_of(self, sha: str) -> int | None:
        path = f"{self._path}/commits/{sha}/pulls"
        return min(await self._client.many(path, lambda pull: int(pull["number"])), default=None)

    async def checks(self, sha: str) -> Checks | None:
        runs, statuses = await together(self._check_runs(sha), self._statuses(sha))
        return summed_up([*runs, *statuses])

    async def jobs_of_commit(self, sha: str) -> list[CiJob]:
        # A job fails before its run ends, so unfinished runs count too.
        runs = (run for run in _newest(await self._workflows(sha)) if run.check.state != "passing")
        return [job for run in runs if run.check.state for job in await self._jobs(str(run.id))]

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

    async def _check_runs(self, sha: str) -> list[CommitCheck]:
        try:
            path = f"{self._path}/commits/{sha}/check-runs"
            runs = await self._client.many(path, _read_run, "check_runs")
        except ForgeError as error:
            if error.status != 403:
                raise
            # A fine-grained token may be refused check runs and still read the workflows.
            return [run.check for run in _newest(await self._workflows(sha))]
        workflows: dict[int | None, Any] = {}
        # Two runs of one name are a rerun, or two workflows' jobs, which both count.
        if {run.check.state for run in _newest(runs)} != {run.check.state for run in runs}:
            workflows = {run.suite: run.source for run in await self._workflows(sha)}
        return [run.check for run in _newest(runs, workflows)]

    async def _workflows(self, sha: str) -> list[_CheckRun]:
        path = f"{self._path}/actions/runs?head_sha={sha}"
        return await self._client.many(path, _read_workflow, "workflow_runs")


def _newest(runs: list[_CheckRun], sources: dict[int | None, Any] | None = None) -> list[_CheckRun]:
    oldest_first = sorted(runs, key=lambda run: run.id)
    by_check = {
        (run.check.name, (sources or {}).get(run.suite, run.source)): run for run in oldest_first
    }
    return list(by_check.values())


def _read_run(run: Json) -> _CheckRun:
    output, suite, app = (run.get(part) or {} for part in ("output", "check_suite", "app"))
    report = "\n".join(output[part] for part in ("title", "summary", "text") if output.get(part))
    check = CommitCheck(run["name"], state_of(run["conclusion"]), report)
    return _CheckRun(run["id"], check, suite.get("id"), app.get("id"))


def _read_workflow(run: Json) -> _CheckRun:
    check = CommitCheck(run.get("name") or "workflow", state_of(run["conclusion"]))
    return _CheckRun(
        run["id"], check, run.get("check_suite_id"), (run["workflow_id"], run["event"])
    )


def _read_opinion(review: Json) -> Opinion | None:
    if not (stance := _STANCES.get(review["state"])):
        return None
    at = moment_of(review.get("submitted_at"))
    return Opinion(login_of(review["user"]), stance, review["commit_id"], at)
