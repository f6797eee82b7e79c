"""What a forge tells, as alerts: a red default branch, and pull requests that need someone."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.engine import Engine
from subagents.forges.facts import ForgeError
from subagents.git.repository import Repository
from subagents.store.base import now
from subagents.team.alerts.branch_health import BranchHealth, health_of, without_blame_for_flakes
from subagents.team.alerts.failing_tests import (
    FailingTests,
    note_green_commits,
)
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.alerts.watcher import Alert, AlertWatcher, CurrentAlerts
from subagents.team.pulls.boards import PullBoard, boards_in, on_forges
from subagents.team.pulls.state import PullState

WatchEvent = Literal["default_branch", "checks", "reviews", "ready"]

FAILURES_ONLY: tuple[WatchEvent, ...] = ("default_branch", "checks")
# The event that a channel has to watch to hear of each kind of alert.
_EVENTS: dict[str, WatchEvent] = {
    "red": "default_branch",
    "failed": "checks",
    "asked": "reviews",
    "overdue": "reviews",
    "sent_back": "reviews",
    "ready": "ready",
}
_REPOSITORIES_AT_ONCE = 4
# The setting is capped, since going back much further would overflow a date.
_MOST_REVIEW_HOURS = 1e6


class ForgeRound:
    """One look at the forges. It reads each repository once, however many channels watch it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._boards: dict[str, PullBoard] = {}
        self._health: dict[str, BranchHealth | ForgeError] = {}
        self._failing_tests = FailingTests()

    async def read_mirrors(self) -> None:
        """Read the pull requests of every mirror, watched or not.

        The inbox can then answer from what is stored.
        """
        mirrors = await self._engine.mirrors.all(everyone=True)
        on_a_forge: list[Repository] = []
        for mirror in mirrors:
            on_a_forge += await on_forges([mirror], self._engine.settings)
        await self._read_boards(on_a_forge)

    async def tell(self, subscription: Subscription) -> dict[str, str | None]:
        """Post a subscription's news.

        Return, for the name of each repository on a forge, why it could not be read, or None.
        """
        engine = self._engine
        events = subscription.options["events"]
        context = await subscription.context(engine)
        repositories = await on_forges(context.scope.repositories, engine.settings)
        await self._read_boards(repositories)
        await for_each(repositories, self._read_health, _REPOSITORIES_AT_ONCE)
        watcher = AlertWatcher(engine, subscription)
        known = await watcher.narrow_to([repository.name for repository in repositories])
        known_red = {
            alert.repo for alert in known if alert.kind == "red" and not alert.facts.get("is_flaky")
        }

        current = []
        errors: dict[str, str | None] = {}
        for repository in repositories:
            board = self._boards[repository.key]
            health = self._health[repository.key]
            if isinstance(health, ForgeError):
                errors[repository.name] = str(health)
                continue
            errors[repository.name] = board.error
            if board.error:
                continue
            # With no green commit in reach, the first red one moves on with every push, and each
            # would be a new alert. "unknown" leaves the alert that the channel already has.
            is_red_throughout = health.colour == "red" and not health.facts["green"]
            if is_red_throughout and repository.name in known_red:
                health = BranchHealth()
            await note_green_commits(
                context, repository, _green_commits(board, health), health.undecided
            )
            told = {alert.key: alert for alert in known if alert.repo == repository.name}
            alerts = [
                await self._failing_tests.added_to(alert, context, repository, board, told)
                for alert in self._current_alerts(repository.name, board, health, events)
            ]
            alerts = [without_blame_for_flakes(alert, told, health) for alert in alerts]
            current.append(CurrentAlerts(repository.name, alerts, partial(_ending, board, health)))
        await watcher.tell(current)
        return errors

    async def _read_boards(self, repositories: Sequence[Repository]) -> None:
        """Read the pull requests of the repositories that this round has not read yet."""
        unread = [repository for repository in repositories if repository.key not in self._boards]
        self._boards |= await boards_in(self._engine).refresh(unread)

    async def _read_health(self, repository: Repository) -> None:
        """Read the state of a repository's default branch, unless this round has done so."""
        if repository.key not in self._health:
            try:
                self._health[repository.key] = await health_of(self._engine, repository)
            except ForgeError as error:
                self._health[repository.key] = error
            except GitError:
                self._health[repository.key] = BranchHealth()

    def _current_alerts(
        self, repo: str, board: PullBoard, health: BranchHealth, events: Collection[str]
    ) -> list[Alert]:
        """Return all alerts that hold in a repository. Those of unwatched `events` are quiet."""
        review_hours = min(self._engine.settings.review_hours, _MOST_REVIEW_HOURS)
        overdue = now() - timedelta(hours=review_hours)
        alerts = []
        if health.colour == "red":
            alerts.append(Alert(repo, f"red:{health.facts['first']}", health.facts))
        for state in board.pulls:
            if not state.is_by_bot:
                alerts += _alerts_for_author(repo, state, overdue)
            if not state.pull.draft:
                alerts += _alerts_for_reviewers(repo, state, overdue)
        return [replace(alert, is_quiet=_EVENTS[alert.kind] not in events) for alert in alerts]


def _green_commits(board: PullBoard, health: BranchHealth) -> dict[str, str]:
    """Return the commit of the default branch and of each pull request, if its checks pass."""
    passing = [state.pull for state in board.pulls if state.checks == "passing"]
    shas = {f"#{pull.number}": pull.head_sha for pull in passing}
    if health.colour == "green":
        shas[health.branch] = health.commits[0].sha
    return shas


def _pull_alert(
    repo: str, state: PullState, kind: str, detail: str, account: str, **more_facts: Any
) -> Alert:
    """Return an alert about a pull request, which is the move of `account`.

    `detail` tells it from other alerts of its kind on the same pull request.
    """
    pull = state.pull
    facts = {"kind": kind, "number": pull.number, "title": pull.title, "url": pull.url}
    return Alert(repo, f"{kind}:{pull.number}:{detail}", facts | more_facts | {"account": account})


def _alerts_for_author(repo: str, state: PullState, overdue: datetime) -> Iterator[Alert]:
    """Yield the alerts for a pull request's author. A wait since before `overdue` is too long."""
    sha = state.pull.head_sha
    alert = partial(_pull_alert, repo, state, detail="", account=state.pull.author)
    if state.failing_in_ci:
        yield alert("failed", detail=sha, sha=sha, failing=state.failing_in_ci)
    has_unanswered_objection = any(
        verdict.stance == "objects" and verdict.sha == sha for verdict in state.review_verdicts
    )
    if has_unanswered_objection:
        yield alert("sent_back")
    if state.stage == "merge":
        yield alert("ready")
    if state.stage == "approved":
        yield alert("ready", doubt=state.reason)
    if state.stage == "review" and not state.reviewers and state.since < overdue:
        yield alert("overdue", since=state.since.isoformat())


def _alerts_for_reviewers(repo: str, state: PullState, overdue: datetime) -> Iterator[Alert]:
    """Yield an alert for each request for a review, and another if it was before `overdue`."""
    for reviewer, asked_at in state.asked_at.items():
        alert = partial(_pull_alert, repo, state, detail=reviewer, account=reviewer)
        request: dict[str, Any] = {"by": state.pull.author}
        members = state.members_of(reviewer)
        if members:
            request["members"] = members
        verdicts = [verdict for verdict in state.review_verdicts if verdict.reviewer == reviewer]
        if any(verdict.members_error for verdict in verdicts):
            request["doubt"] = "I may not read who is in this team: /prs says why"
        yield alert("asked", **request)
        if asked_at < overdue:
            yield alert("overdue", **request, since=asked_at.isoformat())


def _ending(board: PullBoard, health: BranchHealth, alert: Alert) -> str | None:
    """Say how an alert that no longer holds has ended, or return None while that is not known."""
    if alert.kind == "red":
        # While a red commit's checks run again, the verdict is that of an older commit.
        if health.colour == "unknown" or alert.facts["sha"] in health.undecided:
            return None
        if health.colour == "green":
            return "green again"
        return (
            "still red, and not just flaky"
            if alert.facts.get("is_flaky")
            else "red since another commit"
        )
    number = alert.facts["number"]
    for state in board.pulls:
        if state.pull.number == number:
            return _ending_on_open_pull(state, alert)
    return None if number in board.left_out else "merged or closed"


def _ending_on_open_pull(state: PullState, alert: Alert) -> str | None:
    """Say how an alert has ended whose pull request is still open, or return None if unknown."""
    facts = alert.facts
    if alert.kind == "failed":
        if state.checks == "passing":
            return "its checks pass now"
        if state.pull.head_sha != facts["sha"]:
            return "replaced by a new push"
        return (
            "it keeps failing, and is not just flaky"
            if facts.get("is_flaky") and state.failing
            else None
        )
    if alert.kind == "sent_back":
        return "answered"
    if alert.kind == "ready":
        may_be_ready_again = state.stage == "checks" and state.awaits_results
        return None if may_be_ready_again else "no longer ready to merge"
    if "by" not in facts:  # The review was overdue, and nobody had been asked for it.
        return "someone has been asked or has answered" if state.review_verdicts else None
    verdicts = [
        verdict for verdict in state.review_verdicts if verdict.reviewer == facts["account"]
    ]
    if verdicts and verdicts[0].stance in ("approves", "objects"):
        return "reviewed"
    return "commented on, or no longer asked for"
