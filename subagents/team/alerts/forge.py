"""What a forge tells, as alerts: a red default branch, and pull requests that need someone."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.engine import Engine
from subagents.forges.breakage import Breakage, breakage_of
from subagents.forges.facts import ForgeError
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import default_branch
from subagents.store.base import now
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.alerts.watcher import Alert, AlertWatcher, CurrentAlerts
from subagents.team.pulls.boards import PullBoard, boards_in, on_forges
from subagents.team.pulls.state import PullState

WatchEvent = Literal["default_branch", "checks", "reviews", "ready"]

FAILURES_ONLY: tuple[WatchEvent, ...] = ("default_branch", "checks")
_EVENTS: dict[str, WatchEvent] = {
    "red": "default_branch",
    "failed": "checks",
    "asked": "reviews",
    "overdue": "reviews",
    "sent_back": "reviews",
    "ready": "ready",
}
# So many commits may have no checks at all, and the branch count as its last checked one does.
_MOST_UNCHECKED = 3
_AT_ONCE = 4

# The facts of a red branch's alert, or else its colour.
_Health = dict[str, Any] | Literal["green", "unknown"]


class ForgeRound:
    """One look at the forges. It reads each repository once, however many channels watch it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._boards: dict[str, PullBoard] = {}
        self._health: dict[str, _Health | ForgeError] = {}

    async def read_mirrors(self) -> None:
        """Watched or not, so that the inbox can answer from what is stored."""
        mirrors = await self._engine.mirrors.all(everyone=True)
        await self._read(
            [one for it in mirrors for one in await on_forges([it], self._engine.settings)]
        )

    async def tell(self, subscription: Subscription) -> dict[str, str | None]:
        """Gives each repository on a forge, with why it could not be read."""
        engine = self._engine
        events = subscription.options["events"]
        scope = (await subscription.context(engine)).scope
        repositories = await on_forges(scope.repositories, engine.settings)
        await self._read(repositories)
        await for_each(repositories, self._read_health, _AT_ONCE)
        watcher = AlertWatcher(engine, subscription)
        told = await watcher.narrow_to([one.name for one in repositories])
        known_red = {one.repo for one in told if one.kind == "red"}
        sightings = []
        errors = {}
        for repository in repositories:
            board = self._boards[repository.key]
            health = self._health[repository.key]
            errors[repository.name] = str(health) if isinstance(health, ForgeError) else board.error
            if not board.error and not isinstance(health, ForgeError):
                # With no green commit in reach, the first red one moves on with every push.
                if (
                    isinstance(health, dict)
                    and repository.name in known_red
                    and not health["green"]
                ):
                    health = "unknown"
                sightings.append(self._sighting(repository.name, board, health, events))
        await watcher.tell(sightings)
        return errors

    async def _read(self, repositories: Sequence[Repository]) -> None:
        unread = [one for one in repositories if one.key not in self._boards]
        self._boards |= await boards_in(self._engine).refresh(unread)

    async def _read_health(self, repository: Repository) -> None:
        if repository.key not in self._health:
            try:
                self._health[repository.key] = await _health_of(self._engine, repository)
            except ForgeError as error:
                self._health[repository.key] = error
            except GitError:
                self._health[repository.key] = "unknown"

    def _sighting(
        self, repo: str, board: PullBoard, health: _Health, events: Collection[str]
    ) -> CurrentAlerts:
        overdue = now() - timedelta(hours=min(self._engine.settings.review_hours, 1e6))
        alerts = [Alert(repo, f"red:{health['first']}", health)] if isinstance(health, dict) else []
        alerts += (alert for one in board.pulls for alert in _alerts_of(repo, one, overdue))
        heard = [replace(one, is_quiet=_EVENTS[one.kind] not in events) for one in alerts]
        return CurrentAlerts(repo, heard, partial(_ending, board, health))


async def _health_of(engine: Engine, repository: Repository) -> _Health:
    forge = await engine.forges.of(repository)
    branch = await default_branch(engine, repository)
    history = await forge.history(branch) if branch else []
    unchecked = 0
    for at, commit in enumerate(history):
        checks = await forge.checks(commit.sha, branch)
        unchecked = unchecked + (checks is None)
        if unchecked > _MOST_UNCHECKED:
            break
        if checks and checks.state == "passing":
            return "green"
        if checks and checks.failing:
            breakage = await breakage_of(forge, history[at:], branch)
            facts = {"kind": "red", "branch": branch, "sha": commit.sha}
            return facts | {"failing": list(checks.failing)} | _facts_of(breakage)
    return "unknown"


def _facts_of(breakage: Breakage) -> dict[str, Any]:
    """Name a commit and its author only if it is the culprit, and else give the range."""
    first = breakage.first_red
    green = breakage.last_green
    facts = {"first": first.sha, "green": green}
    if breakage.culprit:
        person = {"account": first.account, "author": [first.author, first.email]}
        return facts | person | {"title": first.subject, "url": first.url}
    repository_page = first.url.rpartition("/commit/")[0]
    url = f"{repository_page}/compare/{green}...{first.sha}" if green else first.url
    return facts | {"suspects": len(breakage.suspects), "url": url}


def _alerts_of(repo: str, state: PullState, overdue: datetime) -> Iterator[Alert]:
    pull = state.pull

    def alert(kind: str, detail: str, account: str, **more: Any) -> Alert:
        facts = {"kind": kind, "number": pull.number, "title": pull.title, "url": pull.url}
        return Alert(repo, f"{kind}:{pull.number}:{detail}", facts | more | {"account": account})

    if not state.is_by_bot:
        if state.failing:
            sha = pull.head_sha
            yield alert("failed", sha, pull.author, sha=sha, failing=list(state.failing))
        if any(
            one.stance == "objects" and one.sha == pull.head_sha for one in state.review_verdicts
        ):
            yield alert("sent_back", "", pull.author)
        if state.stage == "merge":
            yield alert("ready", "", pull.author)
        if state.stage == "approved":
            yield alert("ready", "", pull.author, doubt=state.reason)
        if state.stage == "review" and not state.reviewers and state.since < overdue:
            yield alert("overdue", "", pull.author, since=state.since.isoformat())
    for reviewer, at in () if pull.draft else state.asked_at.items():
        request: dict[str, Any] = {"by": pull.author}
        members = state.members_of(reviewer)
        if members:
            request["members"] = members
        if any(one.reviewer == reviewer and one.members_error for one in state.review_verdicts):
            request["doubt"] = "I may not read who is in this team: /prs says why"
        yield alert("asked", reviewer, reviewer, **request)
        if at < overdue:
            yield alert("overdue", reviewer, reviewer, **request, since=at.isoformat())


def _ending(board: PullBoard, health: _Health, alert: Alert) -> str | None:
    facts = alert.facts
    if alert.kind == "red":
        return {"green": "green again", "unknown": None}.get(
            str(health), "red since another commit"
        )
    state = next((one for one in board.pulls if one.pull.number == facts["number"]), None)
    if state is None:
        return None if facts["number"] in board.left_out else "merged or closed"
    if alert.kind == "failed":
        if state.checks == "passing":
            return "its checks pass now"
        return "replaced by a new push" if state.pull.head_sha != facts["sha"] else None
    if alert.kind == "sent_back":
        return "answered"
    if alert.kind == "ready":
        is_interrupted = state.stage == "checks" and state.awaits_results
        return None if is_interrupted else "no longer ready to merge"
    if "by" not in facts:
        return "someone has been asked or has answered" if state.review_verdicts else None
    stance = next(
        (one.stance for one in state.review_verdicts if one.reviewer == facts["account"]), ""
    )
    return (
        "reviewed" if stance in ("approves", "objects") else "commented on, or no longer asked for"
    )
