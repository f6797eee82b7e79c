"""Branches that break together, as alerts. One that fails alone is for its own checks to tell."""

import logging
from functools import partial

from subagents.base.errors import GitError
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context, Engine, per_engine
from subagents.git.repository import Repository
from subagents.inputs.logs import failing_lines
from subagents.radar.scanner import RadarScan, scanner_of
from subagents.secrets.redaction import Redactor
from subagents.team.alerts.conflicts import ended_by_leaving
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.alerts.watcher import Alert, AlertWatcher, CurrentAlerts
from subagents.testing.breaks.results import Break, BreakFindings, Halt
from subagents.testing.breaks.search import find_breaks
from subagents.testing.search_runner import require_testing

log = logging.getLogger(__name__)

_MOST_MESSAGES = 5
# Of one search, while a cap stops it.
_MOST_ROUNDS = 3


@per_engine
def _tested(_: Engine) -> dict[tuple[str, str], tuple[object, int]]:
    """By subscription and repository: the work that was last tested, and the rounds it has left."""
    return {}


async def tell_breaks(engine: Engine, subscription: Subscription) -> None:
    context = await subscription.context(engine)
    watcher = AlertWatcher(engine, subscription, _MOST_MESSAGES)
    told = await watcher.narrow_to([one.name for one in context.scope.repositories])
    for repository in context.scope.repositories:
        if settings_of(engine.settings, repository).test:
            broken = [one.facts.get("refs", ()) for one in told if one.repo == repository.name]
            try:
                async with context.step("radar") as step:
                    await _tell(step, repository, watcher, broken)
            except GitError as error:
                log.warning("The radar cannot test %s: %s", repository.name, error)


async def _tell(
    context: Context, repository: Repository, watcher: AlertWatcher, broken: list[list[str]]
) -> None:
    await require_testing(context, "radar")
    repository = await context.engine.mirrors.current(repository)
    scan = await scanner_of(context.engine).scan(repository)
    subscription = watcher.subscription
    tested = _tested(context.engine)
    place = (subscription.id, repository.key)
    state = (subscription.served_at, scan.work.default, scan.work.lines)
    last, left = tested.get(place, (None, 0))
    left = left if last == state else _MOST_ROUNDS
    if not left:
        return
    commands = settings_of(context.settings, repository)
    found = await find_breaks(context, repository, scan, commands, forks=False, suspected=broken)
    left = left - 1 if any(halt.is_capped for halt in found.halts) else 0
    alerts = [_alert(context.redact, one) for one in found.breaks if len(one.sides) > 1]
    alerts += (_halt(context.redact, one) for one in found.halts if not left)
    ending = partial(_ending, scan, found, context.redact)
    await watcher.tell([CurrentAlerts(repository.name, alerts, ending)])
    tested[place] = state, left


def _halt(redact: Redactor, halt: Halt) -> Alert:
    """Or silence would look like good news."""
    lines = failing_lines(halt.output or halt.ending, redact)
    return Alert(halt.repo, "halt", {"kind": "halt", "reason": halt.reason, "lines": lines})


def _alert(redact: Redactor, found: Break) -> Alert:
    facts = {
        "kind": "break",
        "names": list(found.branches),
        "refs": [side.ref for side in found.sides],
        "authors": [[side.author, side.email] for side in found.sides],
        "lines": failing_lines(found.output or found.ending, redact),
    }
    return Alert(found.repo, found.key, facts)


def _ending(scan: RadarScan, found: BreakFindings, redact: Redactor, alert: Alert) -> str | None:
    if alert.kind == "halt":
        return None if found.halts else "The tests give a verdict again."
    refs = set(alert.facts["refs"])
    if any(refs <= set(map(redact, passed)) for passed in found.passed):
        return "They pass together now."
    return ended_by_leaving(scan, redact, alert)
