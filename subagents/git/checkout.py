"""A repository in the workspace: a working tree, or a bare clone that someone keeps there."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from subagents.base.errors import GitError
from subagents.base.files import read_regular
from subagents.git.command import explain_failure, run_git, script
from subagents.git.environment import git_environment
from subagents.git.filters import Survey, confined_to, filter_overrides, survey
from subagents.git.layout import Layout
from subagents.git.private_index import private_index
from subagents.git.repository import Repository
from subagents.git.status import Commit, Status, parse_status

_ODD_HEAD = b"ref: refs/heads/(detached)\n"
_FILTERS_NOTE = "its own filters were not run, so filtered files may look changed"


@dataclass(frozen=True, kw_only=True)
class Checkout(Repository):
    # Where a private copy of the index may be kept.
    scratch: Path
    # The index that a commit in progress uses, when a hook asks.
    index: Path | None = None
    # The last commits seen in each checkout. They stay true until HEAD moves, and spare a process.
    seen: dict[Path, tuple[Commit, ...]] = field(default_factory=dict, compare=False, repr=False)
    # The overrides that disarm its filters, once `surveyed` has found them.
    filters: dict[str, str] | None = field(default=None, compare=False, repr=False)

    async def environment(self) -> dict[str, str]:
        return self._environment(await self._filters() if self.filters is None else self.filters)

    async def surveyed(self) -> Self:
        return replace(self, filters=await self._filters())

    async def status(self) -> Status:
        found, index, fetched_at = await asyncio.to_thread(self._look)
        filters = await filter_overrides(self.path, found, self.timeout)
        env = self._environment(filters | {"core.splitIndex": "false"} if index else filters)
        if index:
            env |= {"GIT_INDEX_FILE": str(index), "GIT_OPTIONAL_LOCKS": "1"}
        known = self.seen.get(self.path, ())
        arguments = [script("git-status.sh"), "", known[0].sha if known else ""]
        output = await run_git(
            arguments, program="sh", cwd=self.path, env=env, timeout=self.timeout
        )
        # Git carries on past some faults, with an answer that leaves them out.
        is_incomplete = "error: " in output.stderr or "could not open" in output.stderr
        if is_incomplete and b"\n# partial" not in output.stdout:
            raise GitError(explain_failure(output.stderr, self.path))
        status = parse_status(self.name, output.stdout)
        is_blanked = "" in filters.values()
        notes = (*status.notes, _FILTERS_NOTE) if is_blanked and status.unstaged else status.notes
        commits = status.commits or (known if status.head else ())
        # Fewer than three may be a shallow clone, which can deepen with HEAD unmoved.
        self.seen[self.path] = commits if len(commits) == 3 else ()
        # A branch may really be called `(detached)`, which is also git's word for none.
        if status.branch is None and read_regular(found.layout.git_dir / "HEAD") == _ODD_HEAD:
            status = replace(status, branch="(detached)")
        return replace(status, commits=commits, fetched_at=fetched_at, notes=notes)

    async def _filters(self) -> dict[str, str]:
        found = await asyncio.to_thread(self._survey)
        return await filter_overrides(self.path, found, self.timeout)

    def _survey(self) -> Survey:
        return survey(self.path)

    def _look(self) -> tuple[Survey, Path | None, datetime | None]:
        found = self._survey()
        # Permission to refresh would reach the submodules' own indexes too.
        may_copy = not (found.may_have_submodules or self.index)
        index = private_index(found.layout.git_dir / "index", self.scratch) if may_copy else None
        return found, index, last_fetch(found.layout)

    def _environment(self, config: dict[str, str]) -> dict[str, str]:
        env = git_environment(config) | confined_to(self.path)
        return env | {"GIT_INDEX_FILE": str(self.index)} if self.index else env


def last_fetch(layout: Layout) -> datetime | None:
    # A failed fetch empties FETCH_HEAD, and a clone writes none: then the clone's log tells.
    for path in (
        layout.git_dir / "FETCH_HEAD",
        layout.common_dir / "FETCH_HEAD",
        layout.common_dir / "logs/refs/remotes/origin/HEAD",
    ):
        with suppress(OSError):
            stat = path.stat()
            if stat.st_size:
                return datetime.fromtimestamp(int(stat.st_mtime), UTC)
    return None
