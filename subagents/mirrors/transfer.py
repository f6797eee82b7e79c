"""Bringing one folder level with its remote, within the limits of size and time."""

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
from subagents.base.process import Output
from subagents.base.text import readable
from subagents.git.branch_log import SeenTip, record_tips
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.mirrors.address import Address
from subagents.mirrors.folders import packed_bytes, writing
from subagents.mirrors.network import OnProgress, run_remote
from subagents.mirrors.state import FetchState, read_state, write_state
from subagents.settings import Settings

_BRANCHES = "refs/heads/"
_MIRRORED = (_BRANCHES, "refs/tags/", "refs/gofer/wip/")
_FETCH = ("fetch", "--progress", "--no-tags", "--no-write-fetch-head", "--update-shallow")
_REF = re.compile(r"^([0-9a-f]{40,64})\t(refs/[^^\n]+)$", re.MULTILINE)
_DEFAULT = re.compile(r"^ref: (refs/heads/.+)\tHEAD$", re.MULTILINE)
_WEIGHING_SECONDS = 0.2


@dataclass(frozen=True)
class Transfer:
    address: Address
    folder: Path
    settings: Settings
    progress: OnProgress | None = None
    # What the refs start with under which the folder keeps the remote's branches.
    branches: str = _BRANCHES

    async def update(self) -> FetchState:
        """Fetch everything, into a new repository if the folder is empty, and record it."""
        url = self.address.url
        async with self._turn():
            before = read_state(self.folder)
            started = time.time()
            patterns = (f"{prefix}*" for prefix in _MIRRORED)
            listing = await self._remote("ls-remote", "--symref", "--", url, "HEAD", *patterns)
            refs = _refs_in(listing)
            if not (self.folder / "HEAD").exists():
                await self._create(refs)
            if refs != await self._own_refs():
                refspecs = (f"+{prefix}*:{self._here(prefix)}*" for prefix in _MIRRORED)
                await self._remote(*_FETCH, "--prune", "--", url, *refspecs)
                self._check_size()
                if not before.refs:
                    await self._git("pack-refs", "--all")
                refs = await self._own_refs()
            state = await self._follow_default(before, refs, _DEFAULT.findall(listing))
            state = replace(state, fetched_at=started, tried_at=started, error=None, failures=0)
            if state.head != before.head:
                seen = [
                    SeenTip(before.fetched_at, before.head or ""),
                    SeenTip(time.time(), state.head or ""),
                ]
                record_tips(self.folder, [tip for tip in seen if tip.commit])
            write_state(self.folder, state)
            return state

    async def fetch_refs(self, names: dict[str, str]) -> None:
        """Each of the remote's refs, under the name that it is to have here."""
        refspecs = (f"+{theirs}:{ours}" for theirs, ours in names.items())
        async with self._turn():
            await self._remote(*_FETCH, "--", self.address.url, *refspecs)

    async def tidy(self) -> None:
        """Every fetch adds a pack; git merges them when there are fifty."""
        with suppress(GitError, OSError):
            async with writing(self.folder):
                await self._git("-c", "gc.auto=6700", "-c", "gc.autoDetach=false", "gc", "--auto")

    async def record_remote(self) -> None:
        """Name the remote in the configuration of a git folder that has just been created."""
        await self._git("config", "remote.origin.url", self.address.url)

    async def _create(self, remote_refs: dict[str, str]) -> None:
        """Create a bare repository in the folder, with the object format of the remote."""
        is_sha256 = any(len(sha) == 64 for sha in remote_refs.values())
        object_format = "--object-format=sha256" if is_sha256 else "--object-format=sha1"
        await self._git("init", "--quiet", "--bare", "--template=", object_format)
        await self.record_remote()

    async def _follow_default(
        self, before: FetchState, refs: dict[str, str], advertised: list[str]
    ) -> FetchState:
        usual = (f"refs/heads/{name}" for name in (before.branch, "main", "master") if name)
        branches = (ref for ref in refs if ref.startswith("refs/heads/"))
        default = next((ref for ref in (*advertised, *usual, *branches) if ref in refs), None)
        branch, head = (readable(default[11:]), refs[default]) if default else (None, None)
        if default and branch != before.branch:
            pointer = "HEAD" if self.branches == _BRANCHES else f"{self.branches}HEAD"
            await self._git("symbolic-ref", pointer, self._here(default))
        upheaval = None
        if branch and before.branch and branch != before.branch:
            upheaval = f"the default branch changed from {before.branch} to {branch}"
        elif head and before.head and head != before.head:
            ancestry = await self._git(
                "merge-base", "--is-ancestor", before.head, head, ok=(0, 1, 128)
            )
            upheaval = f"{branch} was force-pushed" if ancestry.code == 1 else None
        digest = hashlib.sha256(ascii((default, refs)).encode()).hexdigest()
        state = replace(before, branch=branch, head=head, refs=digest)
        return replace(state, upheaval=upheaval, upheaval_at=time.time()) if upheaval else state

    async def _own_refs(self) -> dict[str, str]:
        """Return the folder's refs under the names that the remote has for them."""
        layout = "--format=%(if)%(symref)%(then)%(else)%(objectname)\t%(refname)%(end)"
        listed = await self._git("for-each-ref", layout, *map(self._here, _MIRRORED))
        return _refs_in(os.fsdecode(listed.stdout).replace(f"\t{self.branches}", f"\t{_BRANCHES}"))

    def _here(self, ref: str) -> str:
        """Return what a ref of the remote's is called in the folder."""
        return self.branches + ref.removeprefix(_BRANCHES) if ref.startswith(_BRANCHES) else ref

    async def _git(self, *arguments: str, ok: tuple[int, ...] = (0,)) -> Output:
        env = git_environment() | {"GIT_DIR": str(self.folder)}
        timeout = self.settings.mirror_timeout + 1
        return await run_git(arguments, cwd=self.folder, env=env, timeout=timeout, ok=ok)

    async def _remote(self, *arguments: str) -> str:
        running = asyncio.ensure_future(
            run_remote(arguments, self.address, self.folder, self.settings, self.progress)
        )
        try:
            while not (await asyncio.wait([running], timeout=_WEIGHING_SECONDS))[0]:
                self._check_size()
            return os.fsdecode(running.result())
        finally:
            if running.cancel():
                await asyncio.wait([running])

    def _check_size(self) -> None:
        if packed_bytes(self.folder) > (limit := self.settings.mirror_megabytes) * 1e6:
            raise GitError(f"it is larger than {limit:g} MB; raise GOFER_MIRROR_MEGABYTES")

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        limit = self.settings.mirror_timeout
        try:
            async with asyncio.timeout(limit), writing(self.folder):
                self._check_size()
                yield
        except TimeoutError:
            raise GitError(
                f"it took over {limit:g} s; check the network, or raise GOFER_MIRROR_TIMEOUT"
            ) from None
        except OSError as error:
            raise GitError(f"cannot write in GOFER_HOME ({error.strerror})") from None


def _refs_in(listing: str) -> dict[str, str]:
    return {ref: sha for sha, ref in _REF.findall(listing) if ref.startswith(_MIRRORED)}
