"""The fetch that brings one git folder level with its remote, within limits of size and time."""

import asyncio
import hashlib
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.process import ProcessOutput
from subagents.base.text import readable
from subagents.git.branch_log import SeenTip, record_tips
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.mirrors.address import Address
from subagents.mirrors.folders import packed_bytes, write_lock
from subagents.mirrors.network import OnProgress, run_remote
from subagents.mirrors.state import FetchState, read_state, write_state
from subagents.settings import Settings

_BRANCHES = "refs/heads/"
_MIRRORED = (_BRANCHES, "refs/tags/", "refs/gofer/wip/")
_FETCH = ("fetch", "--progress", "--no-tags", "--no-write-fetch-head", "--update-shallow")
_REF = re.compile(r"^([0-9a-f]{40,64})\t(refs/[^^\n]+)$", re.MULTILINE)
_DEFAULT_BRANCH = re.compile(r"^ref: (refs/heads/.+)\tHEAD$", re.MULTILINE)
_SIZE_CHECK_SECONDS = 0.2
_SHA256_LENGTH = 64


@dataclass(frozen=True)
class Transfer:
    """Fetches from one remote into one git folder, of which it is then the only writer."""

    address: Address
    folder: Path
    settings: Settings
    progress: OnProgress | None = None
    # The folder keeps the remote's branches under refs that start with this prefix.
    branch_prefix: str = _BRANCHES
    # Whether git gets the operator's credentials.
    signed_in: bool = True

    async def update(self) -> FetchState:
        """Fetch everything, into a new repository if the folder is empty, and record the result."""
        async with self._locked_within_limits():
            before = read_state(self.folder)
            started = time.time()
            patterns = [f"{prefix}*" for prefix in _MIRRORED]
            listing = await self._run_remote(
                "ls-remote", "--symref", "--", self.address.url, "HEAD", *patterns
            )
            refs = _parse_mirrored_refs(listing)
            if not (self.folder / "HEAD").exists():
                await self._create(refs)
            if refs != await self._fetched_refs():
                await self._fetch_all(is_first=not before.refs)
                refs = await self._fetched_refs()
            state = await self._follow_default(before, refs, _DEFAULT_BRANCH.findall(listing))
            state = replace(state, fetched_at=started, tried_at=started, error=None, failures=0)
            if state.head != before.head:
                self._record_move_of_default(before, state)
            write_state(self.folder, state)
            return state

    async def _fetch_all(self, *, is_first: bool) -> None:
        """Fetch all branches, tags and snapshots, and delete those that the remote has lost.

        After the folder's first fetch, which `is_first` marks, the refs are packed into one file.
        """
        refspecs = [f"+{prefix}*:{self._local_name(prefix)}*" for prefix in _MIRRORED]
        options = ["--prune"]
        # The graph makes walks through history quicker. A checkout's copy gets none, since the
        # checkout may prune the commits that it lends.
        if self.branch_prefix == _BRANCHES:
            options.append("--write-commit-graph")
        await self._run_remote(*_FETCH, *options, "--", self.address.url, *refspecs)
        self._check_size()
        if is_first:
            await self._git("pack-refs", "--all")

    def _record_move_of_default(self, before: FetchState, after: FetchState) -> None:
        """Record when the default branch was last seen at its old commit, and first at its new."""
        tips = []
        if before.head:
            tips.append(SeenTip(before.fetched_at, before.head))
        if after.head:
            tips.append(SeenTip(time.time(), after.head))
        record_tips(self.folder, tips)

    async def fetch_refs(self, names: dict[str, str]) -> None:
        """Fetch single refs. `names` maps each of the remote's refs to its name in the folder."""
        refspecs = (f"+{theirs}:{ours}" for theirs, ours in names.items())
        async with self._locked_within_limits():
            await self._run_remote(*_FETCH, "--", self.address.url, *refspecs)

    async def tidy(self) -> None:
        """Let git merge the packs once there are fifty, since every fetch adds one."""
        with suppress(GitError, OSError):
            async with write_lock(self.folder):
                # `git_environment` switches automatic gc off, and 6700 is git's default for it.
                await self._git("-c", "gc.auto=6700", "-c", "gc.autoDetach=false", "gc", "--auto")

    async def record_remote(self) -> None:
        """Name the remote in the configuration of a git folder that has just been created."""
        await self._git("config", "remote.origin.url", self.address.url)

    async def _create(self, remote_refs: dict[str, str]) -> None:
        """Create a bare repository in the folder, with the object format of the remote."""
        is_sha256 = any(len(sha) == _SHA256_LENGTH for sha in remote_refs.values())
        object_format = "--object-format=sha256" if is_sha256 else "--object-format=sha1"
        await self._git("init", "--quiet", "--bare", "--template=", object_format)
        await self.record_remote()

    async def _follow_default(
        self, before: FetchState, refs: dict[str, str], advertised: list[str]
    ) -> FetchState:
        """Point the folder at the remote's default branch, and return the state with that branch.

        `advertised` holds the ref that the remote's HEAD names, if the remote has told.
        """
        usual_defaults = [_BRANCHES + name for name in (before.branch, "main", "master") if name]
        all_branches = [ref for ref in refs if ref.startswith(_BRANCHES)]
        default = next(
            (ref for ref in (*advertised, *usual_defaults, *all_branches) if ref in refs), None
        )
        digest = hashlib.sha256(ascii((default, refs)).encode()).hexdigest()
        if default is None:
            return replace(before, branch=None, head=None, refs=digest)

        branch = readable(default.removeprefix(_BRANCHES))
        head = refs[default]
        if branch != before.branch:
            pointer = "HEAD" if self.branch_prefix == _BRANCHES else f"{self.branch_prefix}HEAD"
            await self._git("symbolic-ref", pointer, self._local_name(default))
        state = replace(before, branch=branch, head=head, refs=digest)
        upheaval = await self._describe_upheaval(before, branch, head)
        if upheaval:
            state = replace(state, upheaval=upheaval, upheaval_at=time.time())
        return state

    async def _describe_upheaval(self, before: FetchState, branch: str, head: str) -> str | None:
        """Return a note if the default branch is another one now, or was force-pushed."""
        if before.branch and branch != before.branch:
            return f"the default branch changed from {before.branch} to {branch}"
        if before.head and head != before.head:
            command = ("merge-base", "--is-ancestor", before.head, head)
            ancestry = await self._git(*command, ok=(0, 1, 128))
            # The code 128 means that the old commit is gone, which tells nothing.
            if ancestry.code == 1:
                return f"{branch} was force-pushed"
        return None

    async def _fetched_refs(self) -> dict[str, str]:
        """Return the folder's refs under the names that the remote has for them."""
        # Symbolic refs, such as origin/HEAD, print as empty lines.
        row_format = "--format=%(if)%(symref)%(then)%(else)%(objectname)\t%(refname)%(end)"
        output = await self._git("for-each-ref", row_format, *map(self._local_name, _MIRRORED))
        listing = os.fsdecode(output.stdout).replace(f"\t{self.branch_prefix}", f"\t{_BRANCHES}")
        return _parse_mirrored_refs(listing)

    def _local_name(self, ref: str) -> str:
        """Return what a ref of the remote's is called in the folder."""
        if ref.startswith(_BRANCHES):
            return self.branch_prefix + ref.removeprefix(_BRANCHES)
        return ref

    async def _git(self, *arguments: str, ok: tuple[int, ...] = (0,)) -> ProcessOutput:
        """Run a git command in the folder that does not reach the remote."""
        env = git_environment() | {"GIT_DIR": str(self.folder)}
        # The extra second lets the limit of `_locked_within_limits` run out first.
        timeout = self.settings.mirror_timeout + 1
        return await run_git(arguments, cwd=self.folder, env=env, timeout=timeout, ok=ok)

    async def _run_remote(self, *arguments: str) -> str:
        """Run a git command that reaches the remote, and stop it if the folder gets too large."""
        running = asyncio.ensure_future(
            run_remote(
                arguments,
                self.address,
                self.folder,
                self.settings,
                self.progress,
                signed_in=self.signed_in,
            )
        )
        try:
            while True:
                await asyncio.wait([running], timeout=_SIZE_CHECK_SECONDS)
                if running.done():
                    return os.fsdecode(running.result())
                self._check_size()
        finally:
            if running.cancel():
                await asyncio.wait([running])

    def _check_size(self) -> None:
        """Raise GitError if the folder is over GOFER_MIRROR_MEGABYTES."""
        limit = self.settings.mirror_megabytes
        if packed_bytes(self.folder) > limit * 1e6:
            raise GitError(f"it is larger than {limit:g} MB; raise GOFER_MIRROR_MEGABYTES")

    @asynccontextmanager
    async def _locked_within_limits(self) -> AsyncIterator[None]:
        """Hold the folder's write lock, and raise GitError past the limit of size or time."""
        limit = self.settings.mirror_timeout
        try:
            async with asyncio.timeout(limit), write_lock(self.folder):
                self._check_size()
                yield
        except TimeoutError:
            raise GitError(
                f"it took over {limit:g} s; check the network, or raise GOFER_MIRROR_TIMEOUT"
            ) from None
        except OSError as error:
            raise GitError(f"cannot write in GOFER_HOME ({error.strerror})") from None


def _parse_mirrored_refs(listing: str) -> dict[str, str]:
    """Return the object of each branch, tag and snapshot in `git ls-remote` output."""
    return {ref: sha for sha, ref in _REF.findall(listing) if ref.startswith(_MIRRORED)}
