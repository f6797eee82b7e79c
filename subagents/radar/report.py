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
from subagents.radar.results import CrowdedFile, Overlap, UncheckedWork, UnseenPerson
from subagents.radar.scanner import RadarScan, scanner_of
from subagents.radar.work import WorkInProgress
from subagents.settings.schema import GOFER_EMAIL

T = TypeVar("T")

_SECONDS_PER_DAY = 86400


@dataclass(frozen=True)
class RadarReport:
    """The overlaps in some repositories, and the work and people that could not be checked."""

    # Conflicts first, and of those the ones with a default branch.
    overlaps: tuple[Overlap, ...]
    unchecked: tuple[UncheckedWork, ...]
    unseen: tuple[UnseenPerson, ...]
    # The repositories that could be read, and how many branches and snapshots were checked.
    repos: tuple[str, ...] = field(metadata={"json": False})
    compared: int
    # Whether something was compared and nothing left out. Only then is no conflict an all-clear.
    complete: bool

    @property
    def conflicts(self) -> list[Overlap]:
        """The overlaps that git cannot merge."""
        return [overlap for overlap in self.overlaps if overlap.conflicts]

    @property
    def listed_conflicts(self) -> list[Overlap]:
        """The conflicts that no crowded file's entry stands for."""
        return [overlap for overlap in self.conflicts if not overlap.crowded]

    @property
    def clean(self) -> list[Overlap]:
        """The overlaps that git can merge, without those among bots or in crowded files."""
        return [
            overlap
            for overlap in self.overlaps
            if not (overlap.conflicts or overlap.is_among_bots or overlap.crowded)
        ]


async def scan_each(
    context: Context, query: str | None, then: Callable[[Repository, RadarScan], Awaitable[T]]
) -> tuple[list[T], list[UncheckedWork]]:
    """Scan each repository that `query` selects, and call `then` with it and its scan.

    Return the results of `then`, and an entry for each repository that could not be read.
    """
    scanner = scanner_of(context.engine)

    async def scan_repository(repository: Repository) -> T | UncheckedWork:
        try:
            repository, gaps = await _fetch_latest(context, repository)
            scan = await scanner.scan(repository)
            unchecked = (*gaps, *scan.findings.unchecked)
            scan = replace(scan, findings=replace(scan.findings, unchecked=unchecked))
            async with scanner.slots:
                return await then(repository, scan)
        except GitError as error:
            reason = context.redact(str(error))
            return UncheckedWork(repository.name, repository.name, reason, is_failure=True)

    results = await asyncio.gather(*map(scan_repository, await select_repositories(context, query)))
    failed = [result for result in results if isinstance(result, UncheckedWork)]
    return [result for result in results if not isinstance(result, UncheckedWork)], failed


async def _fetch_latest(
    context: Context, repository: Repository
) -> tuple[Repository, list[UncheckedWork]]:
    """Return the repository brought up to date, and what it may still lack. A notice says why."""
    failures: list[str] = []
    current = await catch_up(context, repository, failures)
    reasons = ["its latest pushes could not be fetched"] if failures else []
    if isinstance(current, RemoteCopy) and not await catch_up_on_forks(context, current):
        reasons.append("its pull requests from forks could not be read")
    return current, [UncheckedWork(current.name, current.name, reason) for reason in reasons]


async def radar(context: Context, query: str | None) -> Outcome[RadarReport]:
    """Report which work in progress overlaps, in the repositories that `query` selects."""

    async def make_report(step: Context) -> RadarReport:
        report, _scans = await report_and_scans(step, query)
        return report

    return await run_step(context, "radar", make_report)


async def report_and_scans(
    context: Context, query: str | None
) -> tuple[RadarReport, list[tuple[Repository, RadarScan]]]:
    """Return the radar's report, and each repository that could be read with its scan."""

    async def add_unseen(
        repository: Repository, scan: RadarScan
    ) -> tuple[Repository, RadarScan, list[UnseenPerson]]:
        return repository, scan, await _find_unseen_people(context, repository, scan.work)

    results, unchecked = await scan_each(context, query, add_unseen)
    scans = []
    overlaps: list[Overlap] = []
    unseen: list[UnseenPerson] = []
    compared = 0
    for repository, scan, unseen_people in results:
        scans.append((repository, scan))
        overlaps += scan.findings.overlaps
        unchecked += scan.findings.unchecked
        unseen += unseen_people
        compared += len(scan.findings.compared)
    # Crowded files come first, since a message has room for only a few of these entries.
    unchecked.sort(key=lambda gap: not isinstance(gap, CrowdedFile))
    report = RadarReport(
        overlaps=tuple(sorted(overlaps, key=lambda overlap: overlap.urgency)),
        unchecked=tuple(unchecked),
        unseen=tuple(unseen),
        repos=tuple(repository.name for repository, _scan in scans),
        compared=compared,
        complete=compared > 0 and not unchecked,
    )
    return report, scans


async def _find_unseen_people(
    context: Context, repository: Repository, work: WorkInProgress
) -> list[UnseenPerson]:
    """Return everyone who has committed or shared lately and whose machine is not fully seen.

    Only a fresh snapshot with no file left out shows all that a person has.
    """
    if work.default is None:
        return []
    since = max(0, int(time.time() - context.settings.branch_days * _SECONDS_PER_DAY))
    log = await repository.git("log", f"--max-age={since}", "--format=%aN%x00%aE", work.default.tip)
    authors = {tuple(row.split("\0")) for row in log.text.split("\n") if row}
    authors |= {(line.author, line.email) for line in work.lines if line.kind == "branch"}
    sharers = {snapshot.email.casefold() for snapshot in work.snapshots}
    gofers = (GOFER_EMAIL, context.settings.commit_email)
    reasons = {
        name: "pushed work only"
        for name, email in authors
        if email not in gofers and not is_bot(name, email) and email.casefold() not in sharers
    }
    # The oldest snapshots come first, so that each person's newest one decides.
    for snapshot in reversed(work.snapshots):
        reasons.pop(snapshot.name, None)
        if snapshot.is_fresh and snapshot.left_out:
            reasons[snapshot.name] = f"{count(snapshot.left_out, 'file')} left out of the snapshot"
        elif not snapshot.is_fresh and snapshot.taken_at.timestamp() >= since:
            reasons[snapshot.name] = "stale snapshot"
        elif not snapshot.is_fresh and (snapshot.name, snapshot.email) in authors:
            reasons[snapshot.name] = "pushed work only"
    return [UnseenPerson(repository.name, name, reasons[name]) for name in sorted(reasons)]
