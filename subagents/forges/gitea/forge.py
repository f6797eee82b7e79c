"""The parts of Gitea's API that differ from GitHub's.

The rest is a copy of GitHub's, so both share gidgethub's client and most of their readers.
"""

from dataclasses import dataclass, replace

from subagents.forges.client import Client, Json, parse_time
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
from subagents.forges.gitea.actions import Actions
from subagents.forges.gitea.client import GiteaClient
from subagents.forges.gitea.protection import read_protection
from subagents.forges.pages import RunPage
from subagents.forges.rest import WRITING, RestForge, login_of, read_comment, visible_in_order
from subagents.git.remote import Remote

_STANCES: dict[str, Stance] = {
    "REQUEST_REVIEW": "asked",
    "APPROVED": "approves",
    "REQUEST_CHANGES": "objects",
}


@dataclass(frozen=True)
class _GiteaReview:
    """A review's own text, and whether it has comments on lines, which are fetched apart."""

    id: int
    summary: Comment
    has_comments: bool


class Gitea(RestForge):
    """One repository on Gitea or Forgejo."""

    client_class = GiteaClient
    commit_options = "&stat=false&files=false&verification=false"
    issue_options = "&type=issues"
    team_scope = "the scope read:organization"
    push_scope = "the scope write:repository"

    def __init__(self, client: Client, remote: Remote) -> None:
        super().__init__(client, remote)
        self._actions = Actions(client, remote, self._path)

    @property
    def can_rerun(self) -> bool:
        """Whether failed jobs can be started again. This is false until jobs have been read."""
        return self._actions.can_rerun

    async def review_verdicts(self, pull: PullRequest) -> list[ReviewVerdict]:
        """Return a pull request's reviews and review requests, oldest first.

        `pull.asked` is not used, because on Gitea it still lists the reviewers who have answered.
        """
        path = f"{self._path}/pulls/{pull.number}/reviews"
        verdicts = []
        for verdict, team_id in filter(None, await self._client.get_all(path, self._read_verdict)):
            if team_id and verdict.stance == "asked":
                verdict = await self._with_members(verdict, f"/teams/{team_id}/members")
            verdicts.append(verdict)
        return verdicts

    async def protection(self, branch: str) -> Protection | None:
        return await read_protection(self._client, self._path, branch)

    async def pull_of(self, sha: str) -> int | None:
        """Return the number of the pull request that was merged as `sha`, if there is one."""
        try:
            path = f"{self._path}/commits/{sha}/pull"
            return await self._client.get_one(path, lambda pull: int(pull["number"]))
        except ForgeError as error:
            if error.status != 404:
                raise
            return None

    async def all_checks(self, sha: str) -> list[CommitCheck]:
        """Return a commit's statuses. Those of Actions get the event that started them."""
        return await self._actions.checks_of(sha, await self._statuses(sha))

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        """Return the jobs of each workflow's newest run that counts for `branch`.

        Jobs that the server keeps back are an error only if one of them has failed.
        """
        try:
            return await self._actions.jobs_of_commit(sha, branch)
        except ForgeError as error:
            if error.status not in (403, 404) or await self._has_failed_job(sha, branch):
                raise
            return []

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        return await self._actions.jobs_of_run(page)

    async def rerun_failed_jobs(self, run: int) -> str:
        return await self._actions.rerun_failed_jobs(run)

    async def comments(self, issue: Issue) -> list[Comment]:
        """Return the comments, oldest first. For a pull request, reviews are included."""
        # Gitea returns each list of comments whole, without pages.
        path = f"{self._path}/issues/{issue.number}/comments"
        comments = await self._client.get_one(path, lambda page: list(map(read_comment, page)))
        if issue.is_pull:
            reviews_path = f"{self._path}/pulls/{issue.number}/reviews"
            for review in await self._client.get_all(reviews_path, _read_review):
                comments.append(review.summary)
                is_visible = bool(visible_in_order([review.summary]))
                if review.has_comments and is_visible:
                    path = f"{reviews_path}/{review.id}/comments"
                    comments += await self._client.get_one(path, _read_line_comments)
        return _with_shared_threads(visible_in_order(comments))

    async def post_reply(self, number: int, thread: ReviewThread, body: str) -> str:
        """Answer in a thread. Gitea's API has no replies, so this is a review of the same line."""
        side = "old_position" if thread.is_on_old_side else "new_position"
        comment = {"path": thread.path, "body": body, side: thread.line}
        review = {"event": "COMMENT", "comments": [comment]}
        return await self._create(f"{self._path}/pulls/{number}/reviews", review)

    async def post_pull(self, head: str, base: str, title: str, body: str) -> str:
        """Open a pull request and return its address. On Gitea, `WIP:` makes it a draft."""
        return await self._post_pull(head, base, title=f"WIP: {title}", body=body)

    async def _ask_if_writer(self, account: str) -> bool:
        """Ask for an account's permission or, since only admins may, look among the assignees.

        Those are all who may write, and the members of any team that has the repository.
        """
        try:
            return await super()._ask_if_writer(account)
        except ForgeError as error:
            if error.status != 403:
                raise
        assignees = await self._client.get_one(f"{self._path}/assignees", _logins_of)
        if account not in assignees:
            return False
        try:
            has_reading_team = await self._client.get_one(f"{self._path}/teams", _has_reading_team)
        except ForgeError as error:
            if error.status != 405:  # This is the answer for a person's repository.
                raise
            return True
        if has_reading_team:
            raise ForgeError(
                f"Gitea does not say whether {account} may write to {self._remote.path}, since a "
                "team there may only read. Make Gofer's account an admin of the repository."
            )
        return True

    def _comment_position(self, comment: LineComment) -> Json:
        return {"new_position": comment.line}

    def _merge_state(self, pull: Json) -> MergeState:
        """Return whether the head is behind its base, which is all that Gitea tells of a merge."""
        return "allowed" if pull.get("merge_base") == pull["base"]["sha"] else "behind"

    async def _has_failed_job(self, sha: str, branch: str | None) -> bool:
        """Return whether a failing check that counts is a job's. Only those have an event."""
        checks = await self.all_checks(sha)
        return any(
            check.event and check.state == "failing" and check.counts_for(branch)
            for check in checks
        )

    def _read_verdict(self, review: Json) -> tuple[ReviewVerdict, int | None] | None:
        """Convert a review, and return it with its team's id if it is a team's.

        Return None for a review that takes no stance, such as a plain comment.
        """
        stance = _STANCES.get(review["state"])
        if not stance:
            return None
        owner = self._remote.path.partition("/")[0]
        team = review.get("team") or {}
        verdict = ReviewVerdict(
            f"{owner}/{team['name']}" if team else login_of(review["user"]),
            "withdrawn" if review["dismissed"] else stance,
            review["commit_id"],
            parse_time(review["submitted_at"]),
            is_stale=review["stale"],
            is_official=review["official"],
        )
        return verdict, team.get("id")


def _logins_of(users: list[Json]) -> list[str]:
    return list(map(login_of, users))


def _has_reading_team(teams: list[Json]) -> bool:
    def may_write(team: Json) -> bool:
        on_code = (team.get("units_map") or {}).get("repo.code")
        return team["permission"] in ("admin", "owner") or on_code in WRITING

    return not all(map(may_write, teams))


def _read_review(review: Json) -> _GiteaReview:
    has_comments = bool(review["comments_count"])
    return _GiteaReview(review["id"], read_comment(review), has_comments)


def _read_line_comments(page: list[Json]) -> list[Comment]:
    """Convert a review's comments, each as the first of a thread."""
    comments = []
    for comment in page:
        thread = ReviewThread(
            id=int(comment["id"]),
            path=comment["path"],
            line=comment["position"] or comment["original_position"] or None,
            is_on_old_side=bool(comment["original_position"]),
            hunk=comment["diff_hunk"],
        )
        comments.append(replace(read_comment(comment), thread=thread))
    return comments


def _with_shared_threads(comments: list[Comment]) -> list[Comment]:
    """Give the comments on one line the id of the first, since Gitea shows them as one thread."""
    first_ids: dict[tuple[str, int | None, bool], int] = {}
    threaded = []
    for comment in comments:
        thread = comment.thread
        if thread:
            place = (thread.path, thread.line, thread.is_on_old_side)
            thread = replace(thread, id=first_ids.setdefault(place, thread.id))
        threaded.append(replace(comment, thread=thread))
    return threaded


FORGE = Gitea
