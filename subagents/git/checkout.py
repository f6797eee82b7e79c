"""A repository in the workspace: a working tree, or a bare clone that someone keeps there."""

import asyncio
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from subagents.base.errors import GitError
from subagents.base.files import read_regular
from subagents.git.command import explain_failure, run_git, script
from subagents.git.environment import git_environment
from subagents.git.filters import RepositorySurvey, confined_to, filter_overrides, survey
from subagents.git.layout import GitLayout
from subagents.git.repository import Repository
from subagents.git.status import Commit, Status, parse_status

# An index of this size has about 2,500 files. Below that, hashing them again is quick.
_INDEX_WORTH_COPYING_BYTES = 200_000
# The status script lists this many of the latest commits.
_STATUS_COMMITS = 3
_HEAD_ON_BRANCH_CALLED_DETACHED = b"ref: refs/heads/(detached)\n"
_FILTERS_NOTE = "its own filters were not run, so filtered files may look changed"


@dataclass(frozen=True, kw_only=True)
class Checkout(Repository):
    """A repository that belongs to a person, which Gofer reads without running its filters."""

    # Where a private copy of the index may be kept.
    scratch: Path
    # The index that a commit in progress uses, when a hook asks.
    index: Path | None = None
    # The last commits seen in each checkout. They stay true until HEAD moves, and spare a process.
    seen: dict[Path, tuple[Commit, ...]] = field(default_factory=dict, compare=False, repr=False)
    # The configuration that switches the repository's filters off. `with_filters_checked` sets it.
    filters: dict[str, str] | None = field(default=None, compare=False, repr=False)

    async def environment(self) -> dict[str, str]:
        overrides = self.filters
        if overrides is None:
            overrides = await self._find_filter_overrides()
        return self._environment(overrides)

    async def with_filters_checked(self) -> Self:
        return replace(self, filters=await self._find_filter_overrides())

    async def status(self) -> Status:
        risks, index_copy, fetched_at = await asyncio.to_thread(self._read_git_folder)
        overrides = await filter_overrides(self.path, risks, self.timeout)
        known_commits = self.seen.get(self.path, ())
        output = await self._run_status_script(overrides, index_copy, known_commits)
        status = parse_status(self.name, output)

        has_blanked_filter = "" in overrides.values()
        if has_blanked_filter and status.unstaged:
            status = replace(status, notes=(*status.notes, _FILTERS_NOTE))
        # The script prints no commits if HEAD is still at the newest of `known_commits`.
        if status.head and not status.commits:
            status = replace(status, commits=known_commits)
        # Only a full list is cached. A shorter one may be that of a shallow clone, which can
        # deepen with HEAD unmoved.
        self.seen[self.path] = status.commits if len(status.commits) == _STATUS_COMMITS else ()
        # A branch may really be called `(detached)`, which is also git's word for no branch.
        head_file = risks.layout.git_dir / "HEAD"
        if status.branch is None and read_regular(head_file) == _HEAD_ON_BRANCH_CALLED_DETACHED:
            status = replace(status, branch="(detached)")
        return replace(status, fetched_at=fetched_at)

    async def _run_status_script(
        self, config: dict[str, str], index_copy: Path | None, known_commits: tuple[Commit, ...]
    ) -> bytes:
        """Return what `git-status.sh` prints, run with the settings in `config`.

        Git reads and refreshes `index_copy`, if given, in place of the real index. The script omits
        the latest commits if HEAD is the first of `known_commits`.
        """
        if index_copy:
            env = self._environment(config | {"core.splitIndex": "false"})
            env |= {"GIT_INDEX_FILE": str(index_copy), "GIT_OPTIONAL_LOCKS": "1"}
        else:
            env = self._environment(config)
        known_head = known_commits[0].sha if known_commits else ""
        # The empty argument is the script's REPOSITORY, which is then the current folder.
        arguments = [script("git-status.sh"), "", known_head]
        output = await run_git(
            arguments, program="sh", cwd=self.path, env=env, timeout=self.timeout
        )
        # Git carries on past some faults, and leaves out of the status what it could not read.
        is_incomplete = "error: " in output.stderr or "could not open" in output.stderr
        if is_incomplete and b"\n# partial" not in output.stdout:
            raise GitError(explain_failure(output.stderr, self.path))
        return output.stdout

    async def _find_filter_overrides(self) -> dict[str, str]:
        """Return the configuration that switches the repository's own filters off."""
        risks = await asyncio.to_thread(self._survey)
        return await filter_overrides(self.path, risks, self.timeout)

    def _survey(self) -> RepositorySurvey:
        """Return whether the repository may have filters or submodules. This blocks."""
        return survey(self.path)

    def _read_git_folder(self) -> tuple[RepositorySurvey, Path | None, datetime | None]:
        """Return the survey, a private copy of a large index, and the time of the last fetch.

        The three block on the disk, and are read together to need only one thread.
        """
        risks = self._survey()
        index_copy = None
        # A copy is skipped with submodules: letting git refresh it would let git write the
        # submodules' real indexes too.
        if not (risks.may_have_submodules or self.index):
            index_copy = _private_index(risks.layout.git_dir / "index", self.scratch)
        return risks, index_copy, last_fetch(risks.layout)

    def _environment(self, config: dict[str, str]) -> dict[str, str]:
        """Return the variables that keep git inside this repository, with `config` applied."""
        env = git_environment(config) | confined_to(self.path)
        if self.index:
            env["GIT_INDEX_FILE"] = str(self.index)
        return env


def last_fetch(layout: GitLayout) -> datetime | None:
    """Return when the checkout was last fetched or cloned, or None if that is unknown."""
    # A failed fetch empties FETCH_HEAD, and a clone writes none. The time of the clone is then
    # taken from the reflog of origin/HEAD.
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


def _private_index(index: Path, scratch: Path) -> Path | None:
    """Return a copy of a large index that git may refresh, or None if it is small or that fails.

    When files were touched but not changed, git hashes them all, and notes the result in the index
    to spare the next call. Gofer may not write the repository's index, so it would pay every time.
    """
    try:
        stat = index.stat()
        if stat.st_size < _INDEX_WORTH_COPYING_BYTES:
            return None
        import hashlib

        folder = scratch / hashlib.sha256(bytes(index)).hexdigest()[:24]
        copy = folder / f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
        if not copy.exists():
            _copy_index(index, copy)
        return copy
    except OSError:
        return None


def _copy_index(index: Path, copy: Path) -> None:
    """Copy the index to `copy` in one step, and delete the outdated copies beside it."""
    copy.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    oldest_first = sorted(copy.parent.iterdir(), key=lambda path: path.stat().st_ctime)
    # The latest copy stays, since another process may be reading it.
    for outdated in oldest_first[:-1]:
        outdated.unlink()
    descriptor, draft = tempfile.mkstemp(dir=copy.parent)
    os.close(descriptor)
    # The modification time comes along: git needs it to spot a file changed in the same instant.
    shutil.copy2(index, draft)
    os.replace(draft, copy)
