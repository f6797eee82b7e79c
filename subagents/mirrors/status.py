"""A mirror's status: its default branch, the active ones, and how fresh all that is."""

import re
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import ClassVar

from subagents.base.errors import GitError
from subagents.forges.facts import Checks, PullRequest
from subagents.git.branches import Branch, BranchReader
from subagents.git.snapshots import Snapshot, fresh_snapshots
from subagents.git.status import RepositoryState, Status, parse_commit
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.mirror import Mirror

_UPHEAVAL_SHOWN_SECONDS = 86400
# Branches turn inactive, and snapshots stale, with no change of refs.
_REUSE_SECONDS = 3600


@dataclass(frozen=True)
class BranchStatus(Branch):
    """An active branch of a mirror, with its pull request and checks if they are known."""

    pull_request: PullRequest | None = None
    checks: Checks | None = None


@dataclass(frozen=True, kw_only=True)
class MirrorStatus(Status):
    """The status of a mirror: its branches and snapshots, and what the forge says of them."""

    is_mirror: ClassVar[bool] = True

    source: str
    # Why the last fetch failed. The facts are then those of `fetched_at`.
    fetch_error: str | None = None
    branches: tuple[BranchStatus, ...] = ()
    merged_branches: int = 0
    inactive_branches: int = 0
    shared: tuple[Snapshot, ...] = ()
    # These are the checks of the default branch.
    checks: Checks | None = None
    # Open pull requests that are no drafts; None where that is not known.
    waiting_pulls: int | None = None
    # Why checks or pull requests are missing: the forge failed, or has not answered yet.
    github_error: str | None = None
    github_pending: bool = False
    forge: str = field(default="", metadata={"json": False})

    @property
    def is_red(self) -> bool:
        """Whether the checks of the default branch are failing."""
        return self.checks is not None and self.checks.state == "failing"

    @property
    def state(self) -> RepositoryState:
        if self.is_red:
            return "blocked"
        return "error" if self.error or self.fetch_error else "clean"


@dataclass(frozen=True)
class _CachedMirrorStatus:
    """A status, with the digest of the refs that it was read at."""

    refs: str
    status: MirrorStatus
    read_at: float = field(default_factory=time.monotonic)


class MirrorReader:
    """Reads the status of mirrors, and starts no git for one whose refs have not changed."""

    def __init__(self, fetcher: Fetcher, branches: BranchReader) -> None:
        self._fetcher = fetcher
        self._branches = branches
        self._cache: dict[str, _CachedMirrorStatus] = {}

    async def status(self, mirror: Mirror) -> MirrorStatus:
        """Return the mirror's status, fetching first if that is due and no schedule will do it."""
        state = self._fetcher.state(mirror)
        is_kept_fetched = self._fetcher.is_scheduled and state.fetched_at
        if not is_kept_fetched and self._fetcher.is_due(mirror):
            await self._fetcher.fetch([mirror], patience=mirror.timeout)
            state = self._fetcher.state(mirror)
        if not state.fetched_at:
            raise GitError(state.error or "it is still being cloned; try again in a moment")
        status = await self._read_or_reuse(mirror, state.refs)
        is_upheaval_recent = time.time() < state.upheaval_at + _UPHEAVAL_SHOWN_SECONDS
        return replace(
            status,
            name=mirror.name,
            fetched_at=datetime.fromtimestamp(int(state.fetched_at), UTC),
            fetch_error=state.error,
            notes=(state.upheaval,) if state.upheaval and is_upheaval_recent else (),
        )

    async def _read_or_reuse(self, mirror: Mirror, refs: str) -> MirrorStatus:
        """Return the last status if it is recent and has this digest of refs, else a new one."""
        cached = self._cache.get(mirror.id)
        if cached and cached.refs == refs and time.monotonic() <= cached.read_at + _REUSE_SECONDS:
            return cached.status
        try:
            status = await self._read_from_git(mirror)
        except GitError as error:
            if re.search("corrupt|damaged|missing", str(error)):
                raise GitError("the mirror is damaged; remove it and add it again") from None
            raise
        self._cache[mirror.id] = _CachedMirrorStatus(refs, status)
        return status

    async def _read_from_git(self, mirror: Mirror) -> MirrorStatus:
        """Return the mirror's branches, latest commits and snapshots, without the forge's facts."""
        branches = await self._branches.read(mirror)
        lines = []
        if branches.head:
            log = await mirror.git("log", "-3", "--format=%H%x00%aI%x00%aN%x00%s", branches.head)
            lines = log.stdout.split(b"\n")[:-1]
        return MirrorStatus(
            name=mirror.name,
            source=mirror.address.source,
            branch=branches.default,
            head=branches.head,
            commits=tuple(map(parse_commit, lines)),
            branches=tuple(BranchStatus(**vars(branch)) for branch in branches.active),
            merged_branches=branches.merged,
            inactive_branches=branches.inactive,
            shared=await fresh_snapshots(mirror, mirror.settings.snapshot_days),
            bare=True,
            staged=0,
            unstaged=0,
            untracked=0,
            conflicts=0,
            stashes=0,
            insertions=0,
            deletions=0,
            changed_files=0,
        )
