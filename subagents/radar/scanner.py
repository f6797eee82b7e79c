"""Scanning a repository: once however many ask, and not again until its work moves."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.concurrency import SharedTasks
from subagents.engine import Engine, per_engine
from subagents.git.branches import BranchReader
from subagents.git.divergence import read_branch_history
from subagents.git.repository import Repository
from subagents.git.squashes import Fingerprints, landed_tips
from subagents.radar.base_branches import landed_on_base_branches
from subagents.radar.comparison import Comparison
from subagents.radar.results import Line, ScanFindings, Unchecked
from subagents.radar.scratch import open_scratch
from subagents.radar.verdicts import load_verdicts
from subagents.radar.work import Work, read_work
from subagents.settings.schema import Settings

MAX_LINES = 500
_TOO_MANY = f"only the newest {MAX_LINES} are compared; lower GOFER_BRANCH_DAYS"


@dataclass(frozen=True)
class Scan:
    work: Work
    findings: ScanFindings


class Scanner:
    def __init__(self, settings: Settings, branches: BranchReader) -> None:
        self._settings = settings
        self._branches = branches
        self.slots = asyncio.Semaphore(settings.git_concurrency)
        self._last: dict[tuple[Path, str], Scan] = {}
        self._scans: SharedTasks[ScanFindings] = SharedTasks()
        # Trial merges so far.
        self.merges = 0

    async def scan(self, repository: Repository, only: str | None = None) -> Scan:
        """Raises GitError if the repository cannot be read.

        With `only`, a line's ref, pairs of other lines may be left out, and nothing is kept.
        """
        async with self.slots:
            work = await read_work(self._branches, repository, self._settings.snapshot_days)
        place = (repository.path, repository.name)
        last = self._last.get(place)
        if not work.default or not work.lines:
            findings = ScanFindings()
        elif last and (last.work.default, last.work.lines) == (work.default, work.lines):
            findings = last.findings
        else:
            default = work.default
            lines = work.lines
            findings = await self._scans.share(
                (place, default, lines, only),
                lambda: self._compare(repository, default, lines, only),
            )
        # What git could not try, it may manage next time.
        if not only and not any(one.is_failure for one in findings.unchecked):
            self._last[place] = Scan(work, findings)
        return Scan(work, findings)

    async def _compare(
        self, repository: Repository, default: Line, lines: tuple[Line, ...], only: str | None
    ) -> ScanFindings:
        self._last = {place: scan for place, scan in self._last.items() if place[0].exists()}
        lines, excess = lines[:MAX_LINES], lines[MAX_LINES:]
        tips = list(dict.fromkeys(line.tip for line in lines))
        history = await read_branch_history(repository, default.tip, tips)
        # Merged branches are gone already, but a machine or a fork may still sit on one.
        shared = {line.tip for line in lines if line.kind != "branch"}
        others = {
            tip: branch if tip in shared else replace(branch, base=None)
            for tip, branch in history.branches.items()
        }
        landed = await landed_tips(repository, replace(history, branches=others), Fingerprints())
        landed |= dict.fromkeys(await landed_on_base_branches(repository, history, lines))

        home = self._settings.home
        async with open_scratch(repository, default.tip, self.slots) as scratch:
            verdicts = await asyncio.to_thread(load_verdicts, repository, home, scratch.rules)
            comparison = Comparison(repository.name, history, scratch, verdicts)
            pending = [one for one in lines if one.tip not in landed]
            found = await comparison.run(default, pending, only)
            if not only:
                await asyncio.to_thread(verdicts.save)
            self.merges += scratch.merges
        skipped = (Unchecked(repository.name, line.name, _TOO_MANY, line.ref) for line in excess)
        merged = found.landed.union(one.ref for one in lines if one.tip in landed)
        return replace(found, unchecked=(*found.unchecked, *skipped), landed=merged)


@per_engine
def scanner_of(engine: Engine) -> Scanner:
    return Scanner(engine.settings, engine.branches)
