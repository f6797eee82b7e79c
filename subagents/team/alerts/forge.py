"""What a forge tells, as alerts: a red default branch, and pull requests that need someone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile
from typing import Any, Literal

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context, Engine
from subagents.forges.breakage import Breakage, breakage_of
from subagents.forges.facts import BranchCommit, ForgeError
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import default_branch
from subagents.store.base import now
from subagents.team.alerts.failing_tests import (
    TEST_FACTS,
    FailingTests,
    RedCommit,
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
# The search for a branch's last checked commit passes over at most this many with no checks.
_MOST_UNCHECKED = 3
_REPOSITORIES_AT_ONCE = 4
# The setting is capped, since going back much further would overflow a date.
_MOST_REVIEW_HOURS = 1e6

# An alert about flaky tests has a key of its own, so that a real failure after it is news.
_FLAKY = ":flaky"
_BREAKAGE_FACTS = ("first", "green", "account", "author", "title", "url", "suspects")


@dataclass(frozen=True, kw_only=True)
class _Health:
    """The state of a default branch, going by its latest commit with a verdict."""

    colour: Literal["green", "red", "unknown"] = "unknown"
    branch: str = ""
    # That commit and those before it, newest first.
    commits: Sequence[BranchCommit] = ()
    # The newer commits, which have no verdict yet.
    undecided: Collection[str] = ()
    # For a red branch, the facts of its alert.
    facts: dict[str, Any] = field(default_factory=dict)


class ForgeRound:
    """One look at the forges. It reads each repository once, however many channels watch it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._boards: dict[str, PullBoard] = {}
        self._health: dict[str, _Health | ForgeError] = {}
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
                health = _Health()
            await note_green_commits(
                context, repository, _green_commits(board, health), health.undecided
            )
            told = {alert.key: alert for alert in known if alert.repo == repository.name}
            alerts = [
                await self._with_tests(context, repository, alert, told)
                for alert in self._current_alerts(repository.name, board, health, events)
            ]
            alerts = [_after_flaky_commit(alert, told, health) for alert in alerts]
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
                self._health[repository.key] = await _health_of(self._engine, repository)
            except ForgeError as error:
                self._health[repository.key] = error
            except GitError:
                self._health[repository.key] = _Health()

    async def _with_tests(
        self, context: Context, repository: Repository, alert: Alert, told: Mapping[str, Alert]
    ) -> Alert:
        """Return an alert about failed checks with the tests that fail, and any other as it is.

        `told` has the alerts that the channel knows, by their keys. Their logs are not read again.
        """
        facts = alert.facts
        if "failing" not in facts:
            return alert
        known = told.get(alert.key)
        if known and all(known.facts.get(name) == facts[name] for name in ("sha", "failing")):
            kept = {name: known.facts[name] for name in TEST_FACTS if name in known.facts}
            return replace(alert, facts=facts | kept)
        pulls = self._boards[repository.key].pulls
        pull = next(
            (state.pull for state in pulls if state.pull.number == facts.get("number")), None
        )
        flaky = told.get(alert.key + _FLAKY)
        if flaky and flaky.facts["sha"] != facts["sha"]:
            flaky = None
        commit = RedCommit(
            sha=facts["sha"],
            branch=f"#{pull.number}" if pull else facts["branch"],
            failing=facts["failing"],
            is_from_fork=pull is not None and pull.is_from_fork,
            is_known=flaky is not None,
        )
        found = await self._failing_tests.facts_of(context, repository, commit)
        if found is None:  # Nothing is learnt in this round.
            return flaky or alert
        if known or not found.get("is_flaky"):  # A failure that was real stays so until it ends.
            return replace(alert, facts=facts | found | {"is_flaky": False})
        found["can_rerun"] &= settings_of(context.settings, repository).write
        return replace(alert, key=alert.key + _FLAKY, facts=facts | found)

    def _current_alerts(
        self, repo: str, board: PullBoard, health: _Health, events: Collection[str]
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


def _green_commits(board: PullBoard, health: _Health) -> dict[str, str]:
    """Return the commit of the default branch and of each pull request, if its checks pass."""
    passing = [state.pull for state in board.pulls if state.checks == "passing"]
    shas = {f"#{pull.number}": pull.head_sha for pull in passing}
    if health.colour == "green":
        shas[health.branch] = health.commits[0].sha
    return shas


def _after_flaky_commit(alert: Alert, told: Mapping[str, Alert], health: _Health) -> Alert:
    """Return a red branch's alert without blame for a commit that only flaky tests made red."""
    earlier = told.get(alert.key) or told.get(alert.key + _FLAKY)
    if not (alert.kind == "red" and earlier) or alert.facts.get("is_flaky"):
        return alert
    excused = (
        earlier.facts["sha"] if earlier.facts.get("is_flaky") else earlier.facts.get("excused")
    )
    since = tuple(takewhile(lambda commit: commit.sha != excused, health.commits))
    if len(since) in (0, len(health.commits)):
        return alert
    kept = {name: value for name, value in alert.facts.items() if name not in _BREAKAGE_FACTS}
    if told.get(alert.key):  # The suspects were settled when the alert was first made.
        blame = {name: earlier.facts[name] for name in _BREAKAGE_FACTS if name in earlier.facts}
    else:
        blame = _facts_of(Breakage(since, excused))
    return replace(alert, facts=kept | blame | {"excused": excused})


async def _health_of(engine: Engine, repository: Repository) -> _Health:
    """Return the state of the default branch, going by its latest commit with a verdict."""
    forge = await engine.forges.of(repository)
    branch = await default_branch(engine, repository)
    history = await forge.history(branch) if branch else []
    unchecked = 0
    for index, commit in enumerate(history):
        checks = await forge.checks(commit.sha, branch)
        if checks is None:
            unchecked += 1
        if unchecked > _MOST_UNCHECKED:
            break
        undecided = [newer.sha for newer in history[:index]]
        health = _Health(branch=branch or "", commits=history[index:], undecided=undecided)
        if checks and checks.state == "passing":
            return replace(health, colour="green")
        if checks and checks.failing:
            breakage = await breakage_of(forge, history[index:], branch)
            facts: dict[str, Any] = {"kind": "red", "branch": branch, "sha": commit.sha}
            facts |= {"failing": list(checks.failing)} | _facts_of(breakage)
            return replace(health, colour="red", facts=facts)
    return _Health()


def _facts_of(breakage: Breakage) -> dict[str, Any]:
    """Return the facts of a breakage: its culprit and author if known, and else its range."""
    first = breakage.first_red
    green = breakage.last_green
    facts = {"first": first.sha, "green": green}
    if breakage.culprit:
        person = {"account": first.account, "author": [first.author, first.email]}
        return facts | person | {"title": first.subject, "url": first.url}
    repository_page = first.url.rpartition("/commit/")[0]
    url = f"{repository_page}/compare/{green}...{first.sha}" if green else first.url
    return facts | {"suspects": len(breakage.suspects), "url": url}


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
    if state.failing:
        yield alert("failed", detail=sha, sha=sha, failing=list(state.failing))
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


def _ending(board: PullBoard, health: _Health, alert: Alert) -> str | None:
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
