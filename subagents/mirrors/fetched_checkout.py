"""A checkout's history as it would be after a fetch, kept in a git folder of Gofer's own.

The folder borrows the checkout's objects, so it holds only what the checkout lacks. The person's
own refs never move.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from subagents.base.errors import GitError, UsageError
from subagents.base.files import remove_stale, remove_tree
from subagents.base.locks import locked
from subagents.forges.hosts import forge_host_of, with_known_forge
from subagents.git.checkout import Checkout, last_fetch
from subagents.git.command import as_lines, quoted_path
from subagents.git.divergence import fork_points, resolve_commits
from subagents.git.environment import git_environment
from subagents.git.layout import SHALLOW_FILE, GitLayout
from subagents.git.queries import list_commits, update_refs
from subagents.git.remote import Remote, parse_remote
from subagents.git.repository import Repository
from subagents.git.scratch_repository import ATTRIBUTES_FILE, ScratchRepository
from subagents.git.status import Status
from subagents.mirrors.address import Address, check_address, stored_address
from subagents.mirrors.folders import write_lock
from subagents.mirrors.mirror import RemoteCopy
from subagents.mirrors.state import FetchState, read_state, write_state
from subagents.settings import Settings

_LOCAL = "refs/heads/"
_REMOTES = "refs/remotes/"
_DAMAGED = re.compile(r"objects are missing|did not send all necessary objects|[Cc]ould not parse")


@dataclass(frozen=True, kw_only=True)
class FetchedCheckout(RemoteCopy):
    """Gofer's own git folder for a checkout, with the remote's commits as they are now.

    To a reader it is `checkout` without a working tree.
    """

    checkout: Checkout
    # The checkout has this name for the remote. In Gofer's folder, it is always called `origin`.
    remote_name: str = field(compare=False)

    @property
    def key(self) -> str:
        return self.checkout.key

    @property
    def original(self) -> Repository:
        return self.checkout

    @property
    def layout(self) -> GitLayout:
        return _folder_layout(self.path)

    @property
    def is_newer_than_checkout(self) -> bool:
        """Whether Gofer has fetched from the remote more recently than the checkout's owner."""
        owners_fetch = last_fetch(self.checkout.layout)
        owners_time = owners_fetch.timestamp() if owners_fetch else 0
        return read_state(self.layout.git_dir).fetched_at > owners_time

    @property
    def fetch_patience(self) -> float:
        """How many seconds a reader waits for a fetch, which is longer for a partial clone's first.

        That one downloads everything. If a command gave it up, the next would start from nothing.
        """
        is_first = not read_state(self.layout.git_dir).tried_at
        return self.settings.mirror_timeout if is_first and self._is_partial else self.timeout

    def prefix_in(self, workspace: Path) -> str:
        return self.checkout.prefix_in(workspace)

    async def status(self) -> Status:
        return await self.checkout.status()

    async def remote(self, preferred: str = "origin") -> Remote | None:
        return await self.checkout.remote(preferred)

    async def environment(self) -> dict[str, str]:
        mailmap = {"mailmap.blob": f"{self.remote_branches}HEAD:.mailmap"}
        return git_environment(mailmap) | {"GIT_DIR": str(self.layout.git_dir)}

    async def find_commit(self, revision: str) -> str | None:
        """Return the commit that a name means here, or else in the checkout.

        Only the checkout knows some names, such as a tag that was never pushed.
        """
        return await super().find_commit(revision) or await self.checkout.find_commit(revision)

    async def update(self) -> FetchState:
        """Fetch from the remote, and return the new state of the copy.

        Raise GitError if the fetch fails, or if the remote shares no commit with the checkout.
        """
        await self._prepare_folder()
        before = read_state(self.layout.git_dir)
        try:
            state = await self.transfer().update()
        except GitError as error:
            if not _DAMAGED.search(str(error)):
                raise
            # The checkout has pruned commits that were borrowed, so they are fetched again.
            await self._forget_refs()
            state = await self.transfer().update()
        new_head = state.head if state.head != before.head else None
        if new_head and not await self._shares_history_with_checkout(new_head):
            await self._forget_refs()
            raise GitError("its remote has no commit in common with it; check git remote -v")
        return state

    async def with_local_work(self) -> Self:
        """Copy in the checkout's HEAD and branches, and return this copy at the default branch.

        A local branch with no commit of its own stands where a pull would bring it.
        """
        await self._prepare_folder()
        async with locked(self.path):
            checkout_refs = await _list_branches(self.checkout)
            head = await self.checkout.find_commit("HEAD")
            tips = list(checkout_refs.values())
            if head:
                tips.append(head)
            await self._copy_unpushed_commits(tips)
            await self._follow_branches(checkout_refs)
            if head:
                await self.git("update-ref", "--no-deref", "HEAD", head)
        default_tip = read_state(self.layout.git_dir).head
        return replace(self, revision=self.checkout.revision or default_tip or "HEAD")

    async def _follow_branches(self, checkout_refs: dict[str, str]) -> None:
        """Make the branches here be the checkout's, beside those fetched from the remote."""
        present = await _list_branches(self)
        pushed = {ref: sha for ref, sha in present.items() if ref.startswith(self.remote_branches)}
        wanted = await self._wanted_local_refs(checkout_refs, pushed) | pushed
        # An old branch's name may have become a folder of new ones, so the old ones go first.
        await update_refs(self.git, [f"delete {ref}" for ref in present if ref not in wanted])
        updates = [f"update {ref} {sha}" for ref, sha in wanted.items() if present.get(ref) != sha]
        await update_refs(self.git, updates)

    async def commits_behind(self, branch: str) -> int:
        """Return how many commits of the remote's branch the local one of that name lacks."""
        if not branch.isprintable():
            return 0
        refs = await resolve_commits(self, [_LOCAL + branch, self.remote_branches + branch])
        is_missing_or_level = len(set(refs.values())) < 2
        if is_missing_or_level:
            return 0
        local, remote = refs.values()
        behind = await self.git("rev-list", "--count", f"{local}..{remote}")
        return int(behind.text)

    @property
    def _is_partial(self) -> bool:
        """Whether the checkout is a partial clone, which lacks some of its objects."""
        return any(self.checkout.layout.common_dir.glob("objects/pack/*.promisor"))

    async def _copy_unpushed_commits(self, tips: list[str]) -> None:
        """Copy in the commits that lead to `tips`, if the checkout is a partial clone.

        Any other checkout lends its objects to this folder, so nothing has to be copied.
        """
        if not self._is_partial:
            return
        missing = set(tips).difference(await resolve_commits(self, tips))
        if not missing:
            return
        known = (f"^{sha}" for sha in (await _list_branches(self)).values())
        objects = os.fsdecode(quoted_path(self.checkout.layout.common_dir / "objects"))
        command = ("pack-objects", "-q", "--revs", "--missing=allow-any")
        await self.git(
            *command,
            str(self.layout.git_dir / "objects/pack/pack"),
            stdin=as_lines([*missing, *known]),
            env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": objects},
        )

    async def _wanted_local_refs(
        self, checkout_refs: dict[str, str], pushed: dict[str, str]
    ) -> dict[str, str]:
        """Return the checkout's branches and those of its other remotes, each with its commit.

        A branch with no commit of its own gets the commit that it has in `pushed`.
        """
        tracking = f"{_REMOTES}{self.remote_name}/"
        wanted = {ref: sha for ref, sha in checkout_refs.items() if not ref.startswith(tracking)}
        for ref, sha in checkout_refs.items():
            branch = ref.removeprefix(_LOCAL)
            remote_tip = pushed.get(self.remote_branches + branch)
            if not ref.startswith(_LOCAL) or remote_tip is None:
                continue
            remote_tips = [remote_tip]
            # The tip that the checkout last saw counts too, in case of a force-push since.
            last_seen = checkout_refs.get(tracking + branch)
            if last_seen:
                remote_tips.append(last_seen)
            has_no_own_commit = sha in remote_tips or not await list_commits(
                self.git, "-1", sha, "--not", *remote_tips
            )
            if has_no_own_commit:
                wanted[ref] = remote_tip
        return wanted

    async def _shares_history_with_checkout(self, head: str) -> bool:
        """Return whether the checkout has a commit from the history of the remote's `head`.

        Without this check, anyone could read any repository that Gofer can, by making a new
        checkout that names it as its remote.
        """
        checkout_refs = await _list_branches(self.checkout)
        tips = list(checkout_refs.values())
        await self._copy_unpushed_commits(tips)
        shared = await fork_points(self.git, tips, head)
        return bool(shared and await self.checkout.find_commit(shared[0]))

    async def _prepare_folder(self) -> None:
        """Create the git folder if it is missing, and let it borrow from the checkout."""
        scratch = ScratchRepository(self.layout.git_dir)
        try:
            if not scratch.exists:
                await self._create(scratch)
            os.utime(self.path)  # A recent time keeps `remove_unused_fetches` off the folder.
            # Nothing is borrowed from a partial clone. A fetch would take the objects that the
            # clone lacks to be present, and never bring them.
            lenders = [] if self._is_partial else [self.checkout.layout]
            scratch.borrow_from(*lenders)
            scratch.carry_over(self.checkout.layout, SHALLOW_FILE, ATTRIBUTES_FILE)
        except OSError as error:
            raise GitError(f"cannot write in GOFER_HOME ({error.strerror})") from None

    async def _create(self, scratch: ScratchRepository) -> None:
        """Create the git folder, after deleting the copies that have long been unused."""
        await asyncio.to_thread(remove_unused_fetches, self.settings)
        self.settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        scratch.git_dir.mkdir(parents=True, exist_ok=True)
        async with write_lock(scratch.git_dir):
            await scratch.create_for(self.checkout, is_bare=True, timeout=self.timeout)
            await self.transfer().record_remote()

    async def _forget_refs(self) -> None:
        """Delete every ref and the record of fetches, so that the next fetch starts afresh."""
        git_dir = self.layout.git_dir
        async with write_lock(git_dir):
            await asyncio.to_thread(remove_tree, git_dir / "refs")
            (git_dir / "refs").mkdir()
            (git_dir / "packed-refs").unlink(missing_ok=True)
            (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
            write_state(git_dir, FetchState())


async def fetched_checkout(
    repository: Repository, settings: Settings, *, on_any_forge: bool = False
) -> FetchedCheckout | None:
    """Return Gofer's copy of a workspace checkout; None if it has no remote that Gofer may reach.

    Gofer may reach the forges that the operator has set up, GOFER_MIRROR_HOSTS, and folders. With
    `on_any_forge`, GitHub counts without a token too.
    """
    if type(repository) is not Checkout:
        return None
    name, url = await repository.remote_url()
    address = _reachable_address(repository, url, settings, on_any_forge=on_any_forge)
    if address is None:
        return None
    folder = fetched_layout(settings, repository.key).git_dir.parent
    return FetchedCheckout(
        name=repository.name,
        path=folder,
        timeout=repository.timeout,
        id=folder.name,
        address=address,
        settings=settings,
        checkout=repository,
        remote_name=name,
    )


def fetched_layout(settings: Settings, key: str) -> GitLayout:
    """Return where Gofer keeps what it has fetched for the checkout with this key."""
    digest = hashlib.sha256(ascii((str(settings.workspace), key)).encode()).hexdigest()
    return _folder_layout(settings.home / "fetched" / digest[:16])


def remove_unused_fetches(settings: Settings) -> None:
    """Delete the fetched copies that have not been used for long. This blocks.

    Each is kept for longer than the conversations' checkouts that borrow from it.
    """
    days = max(settings.retention_days, settings.checkout_days * 2)
    remove_stale(settings.home / "fetched", days)


def _folder_layout(folder: Path) -> GitLayout:
    return GitLayout(folder / ".git", folder / ".git", bare=False)


def _reachable_address(
    checkout: Checkout, url: str, settings: Settings, *, on_any_forge: bool
) -> Address | None:
    """Return the address to fetch a checkout's remote `url` from, or None if Gofer may not."""
    remote = parse_remote(url)
    site = forge_host_of(remote, settings)
    on_forge = with_known_forge(remote, settings)
    if site and on_forge and (site.is_set_up or on_any_forge):
        return stored_address(f"{on_forge.web}.git")
    with suppress(UsageError):
        if remote and settings.mirror_hosts:
            return check_address(url, settings)
        if checkout.layout.bare:
            # A bare clone may itself be the team's remote, cloned once from somebody's folder.
            return None
        if url.startswith(("/", "file://")):
            return check_address(url, settings, is_operator=True)
        if url.startswith("."):
            return check_address(str(checkout.path / url), settings, is_operator=True)
    return None


async def _list_branches(repository: Repository) -> dict[str, str]:
    """Return the commit of each local and remote-tracking branch."""
    row_format = "--format=%(symref) %(objectname) %(refname)"
    output = await repository.git("for-each-ref", row_format, _LOCAL, _REMOTES)
    rows = (line.split(" ") for line in os.fsdecode(output.stdout).split("\n")[:-1])
    return {ref: sha for target, sha, ref in rows if not target}
