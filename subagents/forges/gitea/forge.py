"""Where Gitea's API differs from GitHub's."""

from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from subagents.forges.client import Client
from subagents.forges.facts import (
    Checks,
    CiJob,
    Comment,
    ForgeError,
    Issue,
    LineComment,
    Opinion,
    PullRequest,
    Stance,
    summed_up,
)
from subagents.forges.pages import RunPage
from subagents.forges.rest import Json, RestForge, in_order, login_of, moment_of, read_comment

_STANCES: dict[str, Stance] = {
    "REQUEST_REVIEW": "asked",
    "APPROVED": "approves",
    "REQUEST_CHANGES": "objects",
}


class GiteaClient(Client):
    """It counts pages: not every list links its next one, and links use the server's own name."""

    _page_size = 0

    async def _items(self, query: str, key: str | None) -> AsyncIterator[Any]:
        if not self._page_size:
            self._page_size = int((await self.getitem("/settings/api"))["max_response_items"])
        for number in count(1):
            page = await self.getitem(f"{query}limit={self._page_size}&page={number}")
            for item in (items := (page[key] if key else page) or []):
                yield item
            if len(items) != self._page_size:
                return


class Gitea(RestForge):
    pull_word = "pulls"
    commit_options = "&stat=false&files=false&verification=false"
    issue_options = "&type=issues"

    async def opinions(self, pull: PullRequest) -> list[Opinion]:
        """Not from `pull.asked`, which here keeps those who have answered."""
        path = f"{self._path}/pulls/{pull.number}/reviews"
        return list(filter(None, await self._client.many(path, self._read_opinion)))

    async def pull_of(self, sha: str) -> int | None:
        """It knows only the commit with which one was merged."""
        try:
            path = f"{self._path}/commits/{sha}/pull"
            return await self._client.one(path, lambda pull: int(pull["number"]))
        except ForgeError as error:
            if error.status != 404:
                raise
            return None

    async def checks(self, sha: str) -> Checks | None:
        return summed_up(await self._statuses(sha))

    async def jobs_of_commit(self, sha: str) -> list[CiJob]:
        try:
            runs = await self._runs(f"?head_sha={sha}")
        except ForgeError as error:
            if error.status != 404:  # Actions are off, or this version does not list them.
                raise
            return []
        newest = {workflow: run for run, _, workflow in sorted(runs)}
        return [job for run in newest.values() for job in await self._jobs(str(run))]

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        """Its pages count a repository's runs, and its API all of the server's."""
        for run, number, _ in await self._runs(""):
            if number == page.run:
                return await self._jobs(str(run))
        raise ForgeError(f"Gitea has no run {page.run} among the latest. Give the log as a file.")

    async def comments(self, issue: Issue) -> list[Comment]:
        reviews = f"{self._path}/pulls/{issue.number}/reviews"
        unpaged, found = [f"{self._path}/issues/{issue.number}/comments"], []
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

    async def _runs(self, query: str) -> list[tuple[int, int, tuple[str, str]]]:
        return await self._client.many(
            f"{self._path}/actions/runs{query}",
            lambda run: (run["id"], run["run_number"], (run["path"], run["event"])),
            "workflow_runs",
            most=200,
        )

    def _read_opinion(self, review: Json) -> Opinion | None:
        if not (stance := _STANCES.get(review["state"])):
            return None
        owner, team = self._remote.path.partition("/")[0], review.get("team")
        reviewer = f"{owner}/{team['name']}" if team else login_of(review["user"])
        stance = "withdrawn" if review["dismissed"] else stance
        return Opinion(reviewer, stance, review["commit_id"], moment_of(review["submitted_at"]))
