"""The conflict marks on a status card, for which the card does not wait long."""

import asyncio
from dataclasses import replace

from subagents.base.concurrency import cancel_all
from subagents.base.errors import GitError
from subagents.engine import Context, Engine, per_engine
from subagents.git.repository import Repository
from subagents.git.status import Status
from subagents.radar.results import ScanFindings
from subagents.radar.scanner import scanner_of

# This many seconds suffice to check that the last scan holds, which spares the card a second edit.
_LEAST_PATIENCE = 0.3


class ConflictMarker:
    """Adds conflict marks to statuses, from scans that go on when nobody waits for them.

    The next card then has their results.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._running: set[asyncio.Task[ScanFindings | None]] = set()

    async def mark(
        self, repository: Repository, status: Status, patience: float, only: str | None
    ) -> Status:
        """Return the status with its `conflict_marks` filled in.

        They are None if git fails, or if the scan takes longer than `patience` seconds. With
        `only`, a branch's name, the other branches are not tried with each other.
        """
        task = asyncio.create_task(self._scan_for_card(repository, status, only))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        done, _ = await asyncio.wait([task], timeout=max(patience, _LEAST_PATIENCE))
        findings = task.result() if done else None
        if findings is None:
            return replace(status, conflict_marks=None)
        has_unchecked = any(
            status.is_mirror or status.branch in (unchecked.ref, unchecked.other_ref)
            for unchecked in findings.unchecked
        )
        if any(status.branch in file.refs for file in findings.crowded_files):
            has_unchecked = True
        return replace(status, conflict_marks=findings.marks, has_unchecked=has_unchecked)

    async def aclose(self) -> None:
        """Cancel the scans that are still running."""
        await cancel_all(self._running)

    async def _scan_for_card(
        self, repository: Repository, status: Status, only: str | None
    ) -> ScanFindings | None:
        """Return the findings that the status's card needs, or None if git fails.

        `only` is given in the terminal: it names the one branch whose conflicts are wanted.
        """
        try:
            if not status.is_mirror:  # A checkout's card is about one branch.
                branches = await self._engine.branches.read(repository)
                if all(branch.name != status.branch for branch in branches.active):
                    return ScanFindings()
                if only is None:  # A command in the terminal has no time to fetch.
                    repository = await self._engine.mirrors.current(repository)
            scan = await scanner_of(self._engine).scan(repository, only)
            return scan.findings
        except GitError:
            return None


_marker = per_engine(ConflictMarker)


async def with_marks(context: Context, status: Status, patience: float) -> Status:
    """Return the status with its `conflict_marks`, if they are known within `patience` seconds."""
    [repository] = (
        candidate for candidate in context.scope.repositories if candidate.name == status.name
    )
    # A terminal command exits after this card, so it scans only for the branch that the card shows.
    only = status.branch if context.caller.at_terminal and not status.is_mirror else None
    return await _marker(context.engine).mark(repository, status, patience, only)
