"""The scanner, which scans a repository once for all who ask, and again when its work moves."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.concurrency import SharedTasks
from subagents.engine import Engine, per_engine
from subagents.git.branches import BranchReader
from subagents.git.divergence import BranchHistory, read_branch_history
from subagents.git.repository import Repository
from subagents.git.squashes import Fingerprints, landed_tips
from subagents.radar.base_branches import landed_on_base_branches
from subagents.radar.comparison import Comparison
from subagents.radar.results import ScanFindings, UncheckedWork, WorkLine
from subagents.radar.scratch import open_trial_repository
from subagents.radar.verdicts import load_verdicts
from subagents.radar.work import WorkInProgress, read_work
from subagents.settings.schema import Settings

MAX_LINES = 500
_TOO_MANY = f"only the newest {MAX_LINES} are compared; lower GOFER_BRANCH_DAYS"


@dataclass(frozen=True)
class RadarScan:
    """A repository's work in progress, and what the radar has found in it."""

    work: WorkInProgress
    findings: ScanFindings


class Scanner:
    """Runs the scans of an engine, and remembers each repository's last one."""

    def __init__(self, settings: Settings, branches: BranchReader) -> None:
        self._settings = settings
        self._branches = branches
        # These slots limit how many git processes all scans run at once.
        self.slots = asyncio.Semaphore(settings.git_concurrency)
        self._last_scans: dict[tuple[Path, str], RadarScan] = {}
        self._running_scans: SharedTasks[ScanFindings] = SharedTasks()
        # This counts the trial merges so far.
        self.merges = 0

    async def scan(self, repository: Repository, only: str | None = None) -> RadarScan:
        """Return the repository's work and its overlaps, or raise GitError if it is unreadable.

        With `only`, a line's ref, pairs of other lines may be left out, and nothing is kept.
        """
        async with self.slots:
            work = await read_work(self._branches, repository, self._settings.snapshot_days)
        location = (repository.path, repository.name)
        last = self._last_scans.get(location)
        if not work.default or not work.lines:
            findings = ScanFindings()
        elif last and (last.work.default, last.work.lines) == (work.default, work.lines):
            findings = last.findings
        else:
            default = work.default
            lines = work.lines
            findings = await self._running_scans.share(
                (location, default, lines, only),
                lambda: self._compare(repository, default, lines, only),
            )
        # A scan in which git failed is not remembered, since git may succeed next time.
        has_git_failed = any(unchecked.is_failure for unchecked in findings.unchecked)
        if not only and not has_git_failed:
            self._last_scans[location] = RadarScan(work, findings)
        return RadarScan(work, findings)

    async def _compare(
        self,
        repository: Repository,
        default: WorkLine,
        all_lines: tuple[WorkLine, ...],
        only: str | None,
    ) -> ScanFindings:
        """Try the merges of the newest lines with the default branch and with each other.

        With `only`, a line's ref, pairs of other lines are left out and no verdict is saved.
        """
        self._forget_removed_repositories()
        lines = all_lines[:MAX_LINES]
        tips = list(dict.fromkeys(line.tip for line in lines))
        history = await read_branch_history(repository, default.tip, tips)
        landed = await _find_landed_tips(repository, history, lines)
        pending = [line for line in lines if line.tip not in landed]

        home = self._settings.home
        async with open_trial_repository(repository, default.tip, self.slots) as scratch:
            verdicts = await asyncio.to_thread(load_verdicts, repository, home, scratch.rules)
            comparison = Comparison(repository.name, history, scratch, verdicts)
            findings = await comparison.run(default, pending, only)
            if not only:
                await asyncio.to_thread(verdicts.save)
            self.merges += scratch.merges

        excess = all_lines[MAX_LINES:]
        skipped = [
            UncheckedWork(repository.name, line.name, _TOO_MANY, line.ref) for line in excess
        ]
        landed_refs = findings.landed.union(line.ref for line in lines if line.tip in landed)
        return replace(findings, unchecked=(*findings.unchecked, *skipped), landed=landed_refs)

    def _forget_removed_repositories(self) -> None:
        for path, name in list(self._last_scans):
            if not path.exists():
                del self._last_scans[path, name]


@per_engine
def scanner_of(engine: Engine) -> Scanner:
    """Return the one scanner that all users of an engine share."""
    return Scanner(engine.settings, engine.branches)


async def _find_landed_tips(
    repository: Repository, history: BranchHistory, lines: Sequence[WorkLine]
) -> set[str]:
    """Return the tips whose work is already on the default branch, or on their base branch."""
    # Squashed branches are not among the lines, but a snapshot or a fork may still sit on one.
    # To search only snapshots and forks, the other tips lose their base: `landed_tips` skips those.
    searched = {line.tip for line in lines if line.kind != "branch"}
    branches = {
        tip: branch if tip in searched else replace(branch, base=None)
        for tip, branch in history.branches.items()
    }
    on_default = await landed_tips(repository, replace(history, branches=branches), Fingerprints())
    return set(on_default) | await landed_on_base_branches(repository, history, lines)
