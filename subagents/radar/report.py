"""The radar's answer for the repositories that someone asked about."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from subagents.base.errors import GitError
from subagents.base.text import count
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.git.authors import is_bot
from subagents.git.repository import Repository
from subagents.inputs.freshness import catch_up
from subagents.inputs.selection.queries import select_repositories
from subagents.mirrors.mirror import RemoteCopy
from subagents.radar.forks import catch_up_on_forks
from subagents.radar.results import Overlap, Unchecked, Unseen
from subagents.radar.scanner import Scan, scanner_of
from subagents.radar.work import Work

T = TypeVar("T")


@dataclass(frozen=True)
class RadarReport:
    # Conflicts first, and of those the ones with a default branch.
    overlaps: tuple[Overlap, ...]
    unchecked: tuple[Unchecked, ...]
    unseen: tuple[Unseen, ...]
    # The repositories that could be read, and how many branches and snapshots were checked.
    repos: tuple[str, ...] = field(metadata={"json": False})
    compared: int
    # Whether something was compared and nothing left out. Only then is no conflict an all-clear.
    complete: bool

    @property
    def conflicts(self) -> list[Overlap]:
        return [overlap for overlap in self.overlaps if overlap.conflicts]

    @property
    def clean(self) -> list[Overlap]:
        return [one for one in self.overlaps if not (one.conflicts or one.is_among_bots)]


async def scan_each(
    context: Context, query: str | None, then: Callable[[Repository, Scan], Awaitable[T]]
) -> tuple[list[T], list[Unchecked]]:
    """What `then` makes of each repository's latest scan, and the ones that could not be read."""
    scanner = scanner_of(context.engine)

    async def read(repository: Repository) -> T | Unchecked:
        try:
            repository, gaps = await _fetch(context, repository)
            scan = await scanner.scan(repository)
            unchecked = (*gaps, *scan.findings.unchecked)
            scan = replace(scan, findings=replace(scan.findings, unchecked=unchecked))
            async with scanner.slots:
                return await then(repository, scan)
        except GitError as error:
            reason = context.redact(str(error))
            return Unchecked(repository.name, repository.name, reason, is_failure=True)

    results = await asyncio.gather(*map(read, await select_repositories(context, query)))
    failed = [result for result in results if isinstance(result, Unchecked)]
    return [result for result in results if not isinstance(result, Unchecked)], failed


async def _fetch(context: Context, repository: Repository) -> tuple[Repository, list[Unchecked]]:
    """Return the repository brought up to date, and what it may still lack. A notice says why."""
    failures: list[str] = []
    current = await catch_up(context, repository, failures)
    reasons = ["its latest pushes could not be fetched"] if failures else []
    if isinstance(current, RemoteCopy) and not await catch_up_on_forks(context, current):
        reasons.append("its pull requests from forks could not be read")
    return current, [Unchecked(current.name, current.name, reason) for reason in reasons]


async def radar(context: Context, query: str | None) -> Outcome[RadarReport]:
    async def report(step: Context) -> RadarReport:
        return (await report_and_scans(step, query))[0]

    return await run_step(context, "radar", report)


async def report_and_scans(
    context: Context, query: str | None
) -> tuple[RadarReport, list[tuple[Repository, Scan]]]:
    async def read(repository: Repository, scan: Scan) -> tuple[Repository, Scan, list[Unseen]]:
        return repository, scan, await _unseen(context, repository, scan.work)

    results, failed = await scan_each(context, query, read)
    overlaps = [one for _, scan, _ in results for one in scan.findings.overlaps]
    overlaps.sort(key=lambda one: one.urgency)
    unchecked = (*failed, *(one for _, scan, _ in results for one in scan.findings.unchecked))
    compared = sum(len(scan.findings.compared) for _, scan, _ in results)
    report = RadarReport(
        overlaps=tuple(overlaps),
        unchecked=unchecked,
        unseen=tuple(one for _, _, unseen in results for one in unseen),
        repos=tuple(repository.name for repository, _, _ in results),
        compared=compared,
        complete=compared > 0 and not unchecked,
    )
    return report, [(repository, scan) for repository, scan, _ in results]


async def _unseen(context: Context, repository: Repository, work: Work) -> list[Unseen]:
    """Everyone who has committed or shared lately, unless a fresh snapshot shows all they have."""
    if work.default is None:
        return []
    since = max(0, int(time.time() - context.settings.branch_days * 86400))
    log = await repository.git("log", f"--max-age={since}", "--format=%aN%x00%aE", work.default.tip)
    authors = {tuple(row.split("\0")) for row in log.text.split("\n") if row}
    authors |= {(line.author, line.email) for line in work.lines if line.kind == "branch"}
    sharers = {snapshot.email.casefold() for snapshot in work.snapshots}
    reasons = {
        name: "pushed work only"
        for name, email in authors
        if not is_bot(name, email) and email.casefold() not in sharers
    }
    for snapshot in reversed(work.snapshots):
        reasons.pop(snapshot.name, None)
        if snapshot.is_fresh and snapshot.left_out:
            reasons[snapshot.name] = f"{count(snapshot.left_out, 'file')} left out of the snapshot"
        elif not snapshot.is_fresh and snapshot.taken_at.timestamp() >= since:
            reasons[snapshot.name] = "stale snapshot"
        elif not snapshot.is_fresh and (snapshot.name, snapshot.email) in authors:
            reasons[snapshot.name] = "pushed work only"
    return [Unseen(repository.name, name, reasons[name]) for name in sorted(reasons)]
