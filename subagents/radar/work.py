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
from subagents.radar.results import Line

_LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Work:
    branches: Branches
    # Stale ones too.
    snapshots: tuple[Snapshot, ...] = ()
    # None in a repository with no commit.
    default: Line | None = None
    # Snapshots and branches, each newest first, then forks.
    lines: tuple[Line, ...] = ()


async def read_work(reader: BranchReader, repository: Repository, snapshot_days: float) -> Work:
    branches = await reader.read(repository)
    if not (branches.default and branches.head):
        return Work(branches)
    snapshots = await read_snapshots(repository, snapshot_days)
    is_bare = layout_of(repository.path).bare
    remotes = [] if is_bare else await remote_names(repository.git)
    default = Line(
        kind="default",
        ref=branches.default,
        name=branches.default,
        branch=_local_name(branches.default, remotes),
        tip=branches.head,
        author="",
        email="",
        updated=_LONG_AGO,
    )
    pushed = [default, *(_branch_line(branch, remotes) for branch in branches.active)]
    namesakes = Counter(line.branch for line in pushed)
    default, *named = (
        replace(line, name=line.branch) if line.branch and namesakes[line.branch] == 1 else line
        for line in pushed
    )
    sharing = [one for one in snapshots if one.files]
    machines = Counter(one.name for one in sharing)
    shared = (_snapshot_line(one, is_alone=machines[one.name] == 1) for one in sharing)
    forks = await fork_lines(repository, reader.days)
    return Work(branches, tuple(snapshots), default, (*shared, *named, *forks))


def _local_name(name: str, remotes: list[str]) -> str:
    remote, _, rest = name.partition("/")
    return rest if rest and remote in remotes else name


def _branch_line(branch: Branch, remotes: list[str]) -> Line:
    return Line(
        kind="branch",
        ref=branch.name,
        name=branch.name,
        branch=_local_name(branch.name, remotes),
        tip=branch.commit.sha,
        author=branch.commit.author,
        email=branch.email,
        updated=branch.commit.date,
    )


def _snapshot_line(snapshot: Snapshot, *, is_alone: bool) -> Line:
    return Line(
        kind="snapshot",
        ref=snapshot.ref,
        name=snapshot.name if is_alone else f"{snapshot.name} ({snapshot.machine})",
        branch=snapshot.branch,
        tip=snapshot.sha if snapshot.has_staged or snapshot.has_unstaged else snapshot.head,
        author=snapshot.name,
        email=snapshot.email,
        updated=snapshot.taken_at,
        may_run=snapshot.may_run,
    )
