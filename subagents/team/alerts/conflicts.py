"""The radar's conflicts as alerts."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from functools import partial
from pathlib import Path

from subagents.base.errors import GitError
from subagents.engine import Engine, per_engine
from subagents.git.repository import Repository
from subagents.radar.results import CrowdedFile, Overlap, ScanFindings
from subagents.radar.scanner import RadarScan, scanner_of
from subagents.secrets.redaction import Redactor
from subagents.team.alerts.subscriptions import Subscription
from subagents.team.alerts.watcher import Alert, AlertWatcher, CurrentAlerts

log = logging.getLogger(__name__)

# If more conflicts than this appear at once, as after a reformatting, they share one message.
_MOST_MESSAGES = 5
_KEY_LENGTH = 20
# This ending of a pair's alert is no all-clear.
NO_LONGER_FOLLOWED = "They may still conflict, in a file that many branches change: see /radar."


@per_engine
def _scan_locks(_: Engine) -> dict[Path, asyncio.Lock]:
    """Return a lock for each repository, by its path."""
    return defaultdict(asyncio.Lock)


async def tell_conflicts(
    engine: Engine, subscription: Subscription, only: Repository | None = None
) -> None:
    """Scan the subscribed repositories, or `only` one of them, and post the news."""
    repositories = (await subscription.context(engine)).scope.repositories
    watcher = AlertWatcher(engine, subscription, _MOST_MESSAGES)
    await watcher.narrow_to([repository.name for repository in repositories])
    for repository in repositories:
        if only and only.path != repository.path:
            continue
        # Without the lock, a slow scan could end after a newer one and undo its news.
        async with _scan_locks(engine)[repository.path]:
            try:
                scan = await scanner_of(engine).scan(await engine.mirrors.current(repository))
            except GitError as error:
                log.warning("The radar cannot read %s: %s", repository.name, error)
                continue
            alerts = _current_alerts(scan.findings)
            ending = partial(_ending, scan, engine.redact)
            await watcher.tell([CurrentAlerts(repository.name, alerts, ending)])


def _current_alerts(findings: ScanFindings) -> list[Alert]:
    """Return an alert for each conflict of people, but only one for all in a crowded file."""
    conflicts = [conflict for conflict in findings.conflicts if conflict.concerns_people]
    alerts = [_conflict_alert(conflict) for conflict in conflicts if not conflict.crowded]
    paths = {path for conflict in conflicts for path in conflict.conflicts}
    alerts += [_crowded_file_alert(file) for file in findings.crowded_files if file.name in paths]
    return alerts


def _crowded_file_alert(file: CrowdedFile) -> Alert:
    """Return the alert for the conflicts in a crowded file. It names nobody who has to act."""
    key = hashlib.sha256(file.name.encode()).hexdigest()[:_KEY_LENGTH]
    facts = {"kind": "crowded", "path": file.name, "reason": file.reason, "author": None}
    return Alert(file.repo, key, facts)


def _conflict_alert(overlap: Overlap) -> Alert:
    """Return the alert for a conflict.

    Its `author`, who has to act, is the person who committed last. In a conflict with the default
    branch that is the other branch's author, and in one with a bot it is nobody.
    """
    people = [side for side in overlap.sides if side.kind != "default" and not side.is_by_bot]
    last = max(people, key=lambda side: side.updated)
    facts = {
        "names": [overlap.a, overlap.b],
        "refs": [side.ref for side in overlap.sides],
        "conflicts": list(overlap.conflicts),
        "mergeable": sorted(set(overlap.files) - set(overlap.conflicts)),
        "sides": [side.about for side in overlap.sides],
        "with_bot": bool(overlap.bots),
        "author": None if overlap.bots else [last.author, last.email],
    }
    return Alert(overlap.repo, overlap.key, facts, is_minor=bool(overlap.bots))


def _ending(scan: RadarScan, redact: Redactor, alert: Alert) -> str | None:
    """Say how a conflict has ended, or return None while the two still conflict, or may."""
    if alert.kind == "crowded":
        paths = [redact(file.name) for file in scan.findings.crowded_files]
        if alert.facts["path"] in paths:
            return None
        return "Fewer branches change it now, so each conflict gets its own alert."
    lines = filter(None, (scan.work.default, *scan.work.lines))
    # An alert's facts are stored redacted, so the scan's refs are redacted to compare them.
    refs = frozenset(line.ref for line in lines if redact(line.ref) in alert.facts["refs"])
    if _is_left_to_crowded_file(scan.findings, refs):
        return NO_LONGER_FOLLOWED
    is_unknown = any(gap.concerns(refs) for gap in scan.findings.unchecked)
    if is_unknown or refs in scan.findings.conflicting:
        return None
    return describe_gone_branches(scan, redact, alert) or "They no longer conflict."


def _is_left_to_crowded_file(findings: ScanFindings, refs: frozenset[str]) -> bool:
    """Return whether two lines conflict only in crowded files, or went untried because of one."""
    if refs not in findings.conflicting:
        return any(file.concerns(refs) for file in findings.crowded_files)
    return any(
        overlap.crowded and refs == {side.ref for side in overlap.sides}
        for overlap in findings.overlaps
    )


def describe_gone_branches(scan: RadarScan, redact: Redactor, alert: Alert) -> str | None:
    """Name the alert's branches that have been merged or deleted, or return None if none has."""
    names = alert.facts["names"]
    refs = alert.facts["refs"]
    lines = filter(None, (scan.work.default, *scan.work.lines))
    refs_in_progress = {redact(line.ref) for line in lines if line.ref not in scan.findings.landed}
    finished_names = " and ".join(
        name for name, ref in zip(names, refs, strict=True) if ref not in refs_in_progress
    )
    return f"No longer in progress: {finished_names}." if finished_names else None
