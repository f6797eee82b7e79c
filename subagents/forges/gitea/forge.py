"""Where Gitea's API differs from GitHub's."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from subagents.forges.client import Client
from subagents.forges.facts import (
    CheckState,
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
from subagents.forges.gitea.protection import read_protection
from subagents.forges.pages import RunPage
from subagents.forges.rest import (
    Json,
    RestForge,
    in_order,
    login_of,
    moment_of,
    read_comment,
    unless_refused,
)

_STANCES: dict[str, Stance] = {
    "REQUEST_REVIEW": "asked",
    "APPROVED": "approves",
    "REQUEST_CHANGES": "objects",
}
# The status of a job of Gitea Actions links to its run, and its name ends with the run's event.
_RUN_IN_LINK = re.compile(r"/actions/runs/(\d+)")
_EVENT_IN_NAME = re.compile(r" \((\w+)\)$")
_CANCELLED = re.compile(r"(has been )?cancell?ed", re.IGNORECASE)
_BLOCKED = "Blocked by required conditions"


@dataclass(frozen=True)
class _Run:
    id: int
    number: int
    workflow: str
    link: str
    # It only says what started the run.
    check: CommitCheck


class GiteaClient(Client):
    """It counts pages: not every list links its next one, and links use the server's own name."""

    _page_size = 0

    async def _items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        if not self._page_size:
            self._page_size = int((await self.getitem("/settings/api"))["max_response_items"])
        for number in count(1):
            page = await self.getitem(f"{query}limit={self._page_size}&page={number}")
            items = (page[key] if key else page) or []
            for item in items:
                yield item
            if len(items) != self._page_size:
                return


class Gitea(RestForge):
    pull_word = "pulls"
    commit_options = "&stat=false&files=false&verification=false"
    issue_options = "&type=issues"
    team_scope = "the scope read:organization"

    async def review_verdicts(self, pull: PullRequest) -> list[ReviewVerdict]:
        """Not from `pull.asked`, which here keeps those who have answered."""
        path = f"{self._path}/pulls/{pull.number}/reviews"
        review_verdicts = []
        for opinion, team_id in filter(None, await self._client.many(path, self._read_verdict)):
            if team_id and opinion.stance == "asked":
                review_verdicts.append(
                    await self._with_members(opinion, f"/teams/{team_id}/members")
                )
            else:
                review_verdicts.append(opinion)
        return review_verdicts

    async def protection(self, branch: str) -> Protection | None:
        return await read_protection(self._client, self._path, branch)

    async def pull_of(self, sha: str) -> int | None:
        """It knows only the commit with which one was merged."""
        try:
            path = f"{self._path}/commits/{sha}/pull"
            return await self._client.one(path, lambda pull: int(pull["number"]))
        except ForgeError as error:
            if error.status != 404:
                raise
            return None

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        statuses = await self._statuses(sha)
        # Only its run tells the push of a tag, or of another branch, from this branch's.
        refs = {}
        if any(_run_in(link) and status.state == "failing" for status, link in statuses):
            runs = await unless_refused(self._runs(f"?head_sha={sha}"))
            refs = {_run_in(run.link): run.check.ref for run in runs or ()}
        checks = []
        for status, link in statuses:
            check = replace(status, state=_state_of_status(status))
            event = _EVENT_IN_NAME.search(status.name)
            if event and _run_in(link):
                check = replace(check, event=event[1], ref=refs.get(_run_in(link)))
            checks.append(check)
        return checks

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        try:
            runs = await self._runs(f"?head_sha={sha}")
        except ForgeError as error:
            if error.status != 404:  # Actions are off, or this version does not list them.
                raise
            return []
        newest = {}
        for run in sorted(runs, key=lambda run: run.id):
            if run.check.counts_for(branch):
                newest[run.workflow, run.check.event] = run
        return [job for run in newest.values() for job in await self._jobs(str(run.id))]

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        """Its pages count a repository's runs, and its API all of the server's."""
        for run in await self._runs(""):
            if run.number == page.run:
                return await self._jobs(str(run.id))
        raise ForgeError(f"Gitea has no run {page.run} among the latest. Give the log as a file.")

    async def comments(self, issue: Issue) -> list[Comment]:
        reviews = f"{self._path}/pulls/{issue.number}/reviews"
        unpaged = [f"{self._path}/issues/{issue.number}/comments"]
        found = []
        if issue.is_pull:
            listed = await self._client.many(
                reviews, lambda one: (one["id"], one["comments_count"], read_comment(one))
            )
            found = [review for *_, review in listed]
            unpaged += (
                f"{reviews}/{id}/comments" for id, has, one in listed if has and in_order([one])
            )
        for path in unpaged:
            found += await self._client.one(path, lambda page: list(map(read_comment, page)))
        return in_order(found)

    async def post_pull(self, head: str, base: str, title: str, body: str) -> str:
        return await self._post_pull(head, base, title=f"WIP: {title}", body=body)

    def _place(self, comment: LineComment) -> Json:
        return {"new_position": comment.line}

    def _merge_state(self, pull: Json) -> MergeState:
        """Gitea gives no verdict, and only shows whether the head is behind."""
        return "allowed" if pull.get("merge_base") == pull["base"]["sha"] else "behind"

    async def _runs(self, query: str) -> list[_Run]:
        path = f"{self._path}/actions/runs{query}"
        return await self._client.many(path, _read_run, "workflow_runs", most=200)

    def _read_verdict(self, review: Json) -> tuple[ReviewVerdict, int | None] | None:
        """Return it with the id of its team, if it is a team's."""
        stance = _STANCES.get(review["state"])
        if not stance:
            return None
        owner = self._remote.path.partition("/")[0]
        team = review.get("team") or {}
        opinion = ReviewVerdict(
            f"{owner}/{team['name']}" if team else login_of(review["user"]),
            "withdrawn" if review["dismissed"] else stance,
            review["commit_id"],
            moment_of(review["submitted_at"]),
            is_stale=review["stale"],
            is_official=review["official"],
        )
        return opinion, team.get("id")


def _read_run(run: Json) -> _Run:
    # A tag's run has no branch.
    check = CommitCheck(run["path"], None, event=run["event"], ref=run.get("head_branch") or "")
    return _Run(run["id"], run["run_number"], run["path"], run["html_url"], check)


def _run_in(link: str) -> str | None:
    found = _RUN_IN_LINK.search(link)
    return found[1] if found else None


def _state_of_status(status: CommitCheck) -> CheckState | None:
    # Gitea cancels a run when the next push comes, and files that as a failure.
    if status.state == "failing" and _CANCELLED.match(status.report):
        return "cancelled"
    # A job that only waits for another job is outranked by that one, which is running.
    if status.state == "running" and status.report == _BLOCKED:
        return "waiting"
    return status.state
