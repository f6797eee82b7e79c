"""Branches that break together, as alerts. One that fails alone is for its own checks to tell."""

import logging
from dataclasses import dataclass
from functools import partial

from subagents.base.errors import GitError
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context, Engine, per_engine
from subagents.git.repository import Repository
from subagents.inputs.logs import failing_lines
from subagents.radar.scanner import RadarScan, scanner_of
from subagents.secrets.redaction import Redactor
from subagents.team.alerts.conflicts import describe_gone_branches
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.alerts.watcher import Alert, AlertWatcher, CurrentAlerts
from subagents.testing.breaks.results import Break, BreakFindings, Halt
from subagents.testing.breaks.search import find_breaks
from subagents.testing.consent import require_testing

log = logging.getLogger(__name__)

_MOST_MESSAGES = 5
_MOST_TESTS = 3
# A search that a cap has stopped goes on in later rounds, up to this many in all.
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class _LastSearch:
    """The latest search for breaks in one repository, for one subscription."""

    # The time of the subscription, and the branches. If any of them changes, a new search begins.
    subject: object
    rounds_left: int


@per_engine
def _last_searches(_: Engine) -> dict[tuple[str, str], _LastSearch]:
    """Return the latest searches, by subscription id and repository key."""
    return {}


async def tell_breaks(engine: Engine, subscription: Subscription) -> None:
    """Test the merges in each subscribed repository that has a test command, and post the news."""
    context = await subscription.context(engine)
    repositories = context.scope.repositories
    watcher = AlertWatcher(engine, subscription, _MOST_MESSAGES)
    known = await watcher.narrow_to([repository.name for repository in repositories])
    for repository in repositories:
        if not settings_of(engine.settings, repository).test:
            continue
        broken = [alert.facts.get("refs", ()) for alert in known if alert.repo == repository.name]
        try:
            async with context.step("radar") as step:
                await _search_and_tell(step, repository, watcher, broken)
        except GitError as error:
            log.warning("The radar cannot test %s: %s", repository.name, error)


async def _search_and_tell(
    context: Context, repository: Repository, watcher: AlertWatcher, broken: list[list[str]]
) -> None:
    """Search one repository for breaks and post the news, unless nothing has changed in it.

    `broken` holds the refs of each break that the channel knows of.
    """
    await require_testing(context, "radar")
    repository = await context.engine.mirrors.current(repository)
    scan = await scanner_of(context.engine).scan(repository)
    subscription = watcher.subscription
    searches = _last_searches(context.engine)
    key = (subscription.id, repository.key)
    subject = (subscription.served_at, scan.work.default, scan.work.lines)
    last = searches.get(key)
    rounds_left = last.rounds_left if last and last.subject == subject else _MOST_ROUNDS
    if not rounds_left:
        return

    commands = settings_of(context.settings, repository)
    findings = await find_breaks(context, repository, scan, commands, forks=False, suspected=broken)
    is_capped = any(halt.is_capped for halt in findings.halts)
    rounds_left = rounds_left - 1 if is_capped else 0
    redact = context.redact
    joint_breaks = [breakage for breakage in findings.breaks if len(breakage.sides) > 1]
    alerts = [_break_alert(redact, breakage) for breakage in joint_breaks]
    if not rounds_left:  # A halt is told only once no later round can get past it.
        alerts += [_halt_alert(redact, halt) for halt in findings.halts]
    ending = partial(_ending, scan, findings, redact)
    await watcher.tell([CurrentAlerts(repository.name, alerts, ending)])
    searches[key] = _LastSearch(subject, rounds_left)


def _halt_alert(redact: Redactor, halt: Halt) -> Alert:
    """Return the alert that the tests gave no verdict, since silence would look like good news."""
    lines = redact(halt.ending) if halt.is_confined else _cause_of(halt, redact)
    return Alert(halt.repo, "halt", {"kind": "halt", "reason": halt.reason, "lines": lines})


def _break_alert(redact: Redactor, breakage: Break) -> Alert:
    facts = {
        "kind": "break",
        "names": list(breakage.branches),
        "refs": [side.ref for side in breakage.sides],
        "authors": [[side.author, side.email] for side in breakage.sides],
        "lines": _cause_of(breakage, redact),
    }
    return Alert(breakage.repo, breakage.key, facts)


def _cause_of(ended: Break | Halt, redact: Redactor) -> str:
    """Return the failed tests with their assertions, or else the failing lines of the output."""
    if any(failure.message for failure in ended.failed_tests):
        return "\n".join(f"{each.id}\n{each.message}" for each in ended.failed_tests[:_MOST_TESTS])
    return failing_lines(ended.output or ended.ending, redact)


def _ending(scan: RadarScan, findings: BreakFindings, redact: Redactor, alert: Alert) -> str | None:
    """Say how an alert has ended, or return None while it may still hold."""
    if alert.kind == "halt":
        return None if findings.halts else "The tests give a verdict again."
    refs = set(alert.facts["refs"])
    # An alert's facts are stored redacted, so the refs that passed are redacted to compare them.
    if any(refs <= set(map(redact, passed)) for passed in findings.passed):
        return "They pass together now."
    return describe_gone_branches(scan, redact, alert)
