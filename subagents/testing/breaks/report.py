"""The radar's answer with what the tests say of the merges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from subagents.base.errors import UsageError
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.radar.report import RadarReport, report_and_scans
from subagents.radar.scanner import Scan
from subagents.testing.breaks.results import BreakFindings, Uncovered
from subagents.testing.breaks.search import find_breaks
from subagents.testing.runs import commands_for
from subagents.testing.testers.tester import require_testing


@dataclass(frozen=True, kw_only=True)
class BreaksRequest:
    repo: str | None = None
    # Only the terminal may give these: a test command, and its consent to forks' code.
    run: str | None = None
    forks: bool = False


@dataclass(frozen=True, kw_only=True)
class TestedRadar(BreakFindings, RadarReport):
    pass


async def tested_radar(context: Context, request: BreaksRequest) -> Outcome[TestedRadar]:
    return await run_step(context, "radar", partial(_report, request=request))


async def _report(context: Context, request: BreaksRequest) -> TestedRadar:
    await require_testing(context, "radar")
    report, scans = await report_and_scans(context, request.repo)
    return TestedRadar(**vars(report), **vars(await breaks_in(context, scans, request)))


async def breaks_in(
    context: Context, scans: Sequence[tuple[Repository, Scan]], request: BreaksRequest
) -> BreakFindings:
    """One repository after another. Raises UsageError if none has a test command."""
    found = BreakFindings()
    lacking = []
    for repository, scan in scans:
        try:
            commands = commands_for(context.settings, repository, request.run)
        except UsageError as error:
            lacking.append(error)
            gap = Uncovered(repository.name, (), "it has no test command")
            found = found.plus(BreakFindings(uncovered=(gap,)))
        else:
            more = await find_breaks(context, repository, scan, commands, forks=request.forks)
            found = found.plus(more)
    if lacking and len(lacking) == len(scans):
        raise lacking[0]
    return found
