"""The parts of Gitea's API that differ from GitHub's.

The rest is a copy of GitHub's, so both share gidgethub's client and most of their readers.
"""

import re
from dataclasses import dataclass, replace

from subagents.forges.client import Json, parse_time, unless_refused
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
    ReviewThread,
    ReviewVerdict,
    Stance,
)
from subagents.forges.gitea.client import GiteaClient
from subagents.forges.gitea.protection import read_protection
from subagents.forges.pages import RunPage
from subagents.forges.rest import WRITING, RestForge, login_of, read_comment, visible_in_order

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
_MOST_RUNS = 200


@dataclass(frozen=True)
class _GiteaRun:
    """A run of Gitea Actions. `id` counts the server's runs, and `number` the repository's."""

    id: int
    number: int
    workflow: str
    link: str
    # This only holds the event and the branch that started the run.
    check: CommitCheck


@dataclass(frozen=True)
class _GiteaReview:
    """A review's own text, and whether it has comments on lines, which are fetched apart."""

    id: int
    summary: Comment
    has_comments: bool


class Gitea(RestForge):
    """One repository on Gitea or Forgejo."""

    client_class = GiteaClient
    # The API of Gitea 1.25 has no call for it.
    can_rerun = False
    commit_options = "&stat=false&files=false&verification=false"
    issue_options = "&type=issues"
    team_scope = "the scope read:organization"
    push_scope = "the scope write:repository"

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
        """Return a commit's statuses. Those of Gitea Actions get the event that started them."""
        statuses = await self._statuses(sha)
        # A status does not say which branch or tag was pushed; only its run does. The runs are
        # read only if a job has failed.
        refs = {}
        if any(_run_id_in(link) and status.state == "failing" for status, link in statuses):
            runs = await unless_refused(self._runs(f"?head_sha={sha}"))
            refs = {_run_id_in(run.link): run.check.ref for run in runs or ()}
        checks = []
        for status, link in statuses:
            check = replace(status, state=_state_of_status(status))
            event = _EVENT_IN_NAME.search(status.name)
            if event and _run_id_in(link):
                check = replace(check, event=event[1], ref=refs.get(_run_id_in(link)))
            checks.append(check)
        return checks

    async def jobs_of_commit(self, sha: str, branch: str | None = None) -> list[CiJob]:
        """Return the jobs of each workflow's newest run that counts for `branch`."""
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
        return [job for run in newest.values() for job in await self._run_jobs(str(run.id))]

    async def rerun_failed_jobs(self, run: int) -> str:
        raise ForgeError("Gofer cannot start jobs again on Gitea. Press Re-run on the run's page.")

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        """Return the jobs of the run that a web address names.

        The run must be searched for: web pages number a repository's runs, and the API all of the
        server's.
        """
        for run in await self._runs(""):
            if run.number == page.run:
                return await self._run_jobs(str(run.id))
        raise ForgeError(f"Gitea has no run {page.run} among the latest. Give the log as a file.")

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

    async def _runs(self, query: str) -> list[_GiteaRun]:
        path = f"{self._path}/actions/runs{query}"
        return await self._client.get_all(path, _read_run, "workflow_runs", most=_MOST_RUNS)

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


def _read_run(run: Json) -> _GiteaRun:
    # A tag's run has no branch.
    check = CommitCheck(run["path"], None, event=run["event"], ref=run.get("head_branch") or "")
    return _GiteaRun(run["id"], run["run_number"], run["path"], run["html_url"], check)


def _run_id_in(link: str) -> str | None:
    """Return the run in a status's link, or None if it is not a link to Gitea Actions."""
    match = _RUN_IN_LINK.search(link)
    return match[1] if match else None


def _state_of_status(status: CommitCheck) -> CheckState | None:
    """Return a status's state, corrected where Gitea's own is misleading."""
    # Gitea cancels a run when the next push comes, and files that as a failure.
    if status.state == "failing" and _CANCELLED.match(status.report):
        return "cancelled"
    # A blocked job waits for a person or for another job. "waiting" suits both, since in a summary
    # the other job's "running" outranks it.
    if status.state == "running" and status.report == _BLOCKED:
        return "waiting"
    return status.state


FORGE = Gitea
