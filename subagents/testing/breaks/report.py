"""The radar's answer with what the tests say of the merges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from subagents.base.errors import UsageError
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.radar.report import RadarReport, report_and_scans
from subagents.radar.scanner import RadarScan
from subagents.testing.breaks.results import BreakFindings, Uncovered
from subagents.testing.breaks.search import find_breaks
from subagents.testing.consent import require_testing
from subagents.testing.runs import commands_for


@dataclass(frozen=True, kw_only=True)
class BreaksRequest:
    """The repositories whose merges are to be tested, and how."""

    repo: str | None = None
    # Only the terminal may give these: a test command, and its consent to forks' code.
    run: str | None = None
    forks: bool = False


@dataclass(frozen=True, kw_only=True)
class TestedRadar(BreakFindings, RadarReport):
    """The radar's report, together with the breaks that the tests found."""


async def tested_radar(context: Context, request: BreaksRequest) -> Outcome[TestedRadar]:
    """Run the radar and test the merges of what it compared, as one traced step."""
    return await run_step(context, "radar", partial(_scan_and_test, request=request))


async def _scan_and_test(context: Context, request: BreaksRequest) -> TestedRadar:
    await require_testing(context, "radar")
    report, scans = await report_and_scans(context, request.repo)
    findings = await find_breaks_in_scans(context, scans, request)
    return TestedRadar(**vars(report), **vars(findings))


async def find_breaks_in_scans(
    context: Context, scans: Sequence[tuple[Repository, RadarScan]], request: BreaksRequest
) -> BreakFindings:
    """Search each scanned repository for breaks. Raise UsageError if none has a test command."""
    total = BreakFindings()
    command_errors = []
    for repository, scan in scans:
        try:
            commands = commands_for(context.settings, repository, request.run)
        except UsageError as error:
            command_errors.append(error)
            gap = Uncovered(repository.name, (), "it has no test command")
            findings = BreakFindings(uncovered=(gap,))
        else:
            findings = await find_breaks(context, repository, scan, commands, forks=request.forks)
        total = total.plus(findings)
    if command_errors and len(command_errors) == len(scans):
        raise command_errors[0]
    return total
