"""The work in progress in one repository: active branches, forks and people's snapshots."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from subagents.git.branches import Branch, Branches, BranchReader
from subagents.git.layout import layout_of
from subagents.git.queries import remote_names
from subagents.git.repository import Repository
from subagents.git.snapshots import Snapshot, read_snapshots
from subagents.radar.forks import fork_lines
from subagents.radar.results import WorkLine

_LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class WorkInProgress:
    """A repository's branches and snapshots, and the lines of work that they make."""

    branches: Branches
    # The snapshots include the stale ones.
    snapshots: tuple[Snapshot, ...] = ()
    # The default line is None in a repository with no commit.
    default: WorkLine | None = None
    # Snapshots and branches, each newest first, then forks.
    lines: tuple[WorkLine, ...] = ()


async def read_work(
    reader: BranchReader, repository: Repository, snapshot_days: float
) -> WorkInProgress:
    """Return the repository's default branch and all its other lines of work."""
    branches = await reader.read(repository)
    if not (branches.default and branches.head):
        return WorkInProgress(branches)
    snapshots = await read_snapshots(repository, snapshot_days)
    is_bare = layout_of(repository.path).bare
    remotes = [] if is_bare else await remote_names(repository.git)
    default = WorkLine(
        kind="default",
        ref=branches.default,
        name=branches.default,
        branch=_without_remote(branches.default, remotes),
        tip=branches.head,
        author="",
        email="",
        updated=_LONG_AGO,
    )
    pushed = [default, *(_branch_line(branch, remotes) for branch in branches.active)]
    default, *branch_lines = _with_short_names(pushed)
    forks = await fork_lines(repository, reader.days)
    lines = (*_snapshot_lines(snapshots), *branch_lines, *forks)
    return WorkInProgress(branches, tuple(snapshots), default, lines)


def _with_short_names(lines: list[WorkLine]) -> list[WorkLine]:
    """Return the lines with `origin/fix` called `fix`, unless another line is on that branch."""
    lines_per_branch = Counter(line.branch for line in lines)
    return [
        replace(line, name=line.branch)
        if line.branch and lines_per_branch[line.branch] == 1
        else line
        for line in lines
    ]


def _snapshot_lines(snapshots: list[Snapshot]) -> list[WorkLine]:
    """Return a line for each snapshot that has unpushed changes."""
    with_changes = [snapshot for snapshot in snapshots if snapshot.files]
    machines_per_person = Counter(snapshot.name for snapshot in with_changes)
    return [
        _snapshot_line(snapshot, is_only_machine=machines_per_person[snapshot.name] == 1)
        for snapshot in with_changes
    ]


def _without_remote(name: str, remotes: list[str]) -> str:
    """Return a branch's name without the name of one of the `remotes` before it."""
    remote, _, rest = name.partition("/")
    return rest if rest and remote in remotes else name


def _branch_line(branch: Branch, remotes: list[str]) -> WorkLine:
    return WorkLine(
        kind="branch",
        ref=branch.name,
        name=branch.name,
        branch=_without_remote(branch.name, remotes),
        tip=branch.commit.sha,
        author=branch.commit.author,
        email=branch.email,
        updated=branch.commit.date,
    )


def _snapshot_line(snapshot: Snapshot, *, is_only_machine: bool) -> WorkLine:
    """Return a snapshot's line, named for its owner, and for the machine if they have several."""
    return WorkLine(
        kind="snapshot",
        ref=snapshot.ref,
        name=snapshot.name if is_only_machine else f"{snapshot.name} ({snapshot.machine})",
        branch=snapshot.branch,
        tip=snapshot.sha if snapshot.has_staged or snapshot.has_unstaged else snapshot.head,
        author=snapshot.name,
        email=snapshot.email,
        updated=snapshot.taken_at,
        may_run=snapshot.may_run,
    )
