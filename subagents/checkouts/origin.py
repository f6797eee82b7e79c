"""The remote that a checkout's work comes from and goes to. No hook or push URL has a say."""

import asyncio
import os
from dataclasses import dataclass

from subagents.base.errors import GitError
from subagents.base.text import listed
from subagents.checkouts.folder import empty_git_dir
from subagents.checkouts.large_files import LargeFile, gather_in_store
from subagents.checkouts.private_git import PrivateGit
from subagents.git.queries import list_refs, symbolic_ref_target
from subagents.git.repository import Repository
from subagents.mirrors.address import Address
from subagents.mirrors.fetched_checkout import FetchedCheckout, fetched_checkout
from subagents.mirrors.mirror import RemoteCopy
from subagents.mirrors.network import NO_SUCH_REF, run_remote
from subagents.mirrors.state import read_state
from subagents.settings import Settings

OWN_BRANCHES = "gofer/"
# How a failure begins after which it would be untrue to say that nothing was pushed.
PUSHED = "Pushed, but not finished"
PERHAPS_PUSHED = "Perhaps pushed"
_PUSH = ("push", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")


@dataclass(frozen=True)
class Origin:
    settings: Settings
    private: PrivateGit
    # The checkout's, under which its commits are held.
    id: str

    async def store(self) -> Repository:
        """Return the repository that has the remote's branches, as they were last fetched."""
        copy = await self._copy()
        if copy is None or not read_state(copy.layout.git_dir).fetched_at:
            return self.private.source
        self.private.borrow()
        return copy

    async def address(self) -> Address | None:
        """Return the remote's address, or None if Gofer does not fetch from that remote."""
        copy = await self._copy()
        return copy.address if copy else None

    async def default_branch(self) -> str | None:
        store = await self.store()
        head = "HEAD" if store.layout.bare else f"{store.remote_branches}HEAD"
        target = await symbolic_ref_target(store.git, head)
        return target.removeprefix(store.remote_branches) if target else None

    async def branch_holding(self, commit: str) -> str | None:
        """The branch that ends there, else the default one, else any. None for a fork's commit."""
        store = await self.store()
        default = await self.default_branch()
        refs = await list_refs(store.git, store.remote_branches, containing=commit)
        tips = {ref.removeprefix(store.remote_branches): tip for ref, tip in refs.items()}
        ranked = [
            (tip != commit, name != default, name) for name, tip in tips.items() if name != "HEAD"
        ]
        return min(ranked)[2] if ranked else None

    async def is_only_fetched(self, commit: str) -> bool:
        """Return whether Gofer has a commit from the remote, and not from someone's checkout."""
        source = self.private.source
        return isinstance(source, RemoteCopy) or not await source.find_commit(commit)

    async def fetch_branch(self, typed: str) -> str | None:
        """As `fetch`, for a name that may be none, or a pattern."""
        is_invalid = await self.private.git("check-ref-format", f"refs/heads/{typed}", ok=(0, 1))
        return None if is_invalid.code else await self.fetch(f"refs/heads/{typed}")

    async def fetch(self, ref: str) -> str | None:
        """Where a ref of the remote's is now; None if it has no such ref."""
        source = self.private.source
        copy = await self._copy()
        if copy is None:
            return await source.find_commit(ref.replace("refs/heads/", source.remote_branches, 1))
        if not read_state(copy.layout.git_dir).fetched_at:
            await self.fetch_checkout()
        ours = f"{held_by(self.id)}{ref.removeprefix('refs/')}"
        try:
            await copy.transfer().fetch_refs({ref: ours})
        except GitError as error:
            if str(error) == NO_SUCH_REF:
                return None
            raise GitError(f"Cannot fetch from {copy.address.source}: {error}.") from None
        commit = await copy.commit(ours)
        await self.hold(commit)
        return commit

    async def fetch_checkout(self) -> None:
        """Fetch all that the remote of a checkout has. A mirror is kept fetched already."""
        copy = await self._copy()
        if isinstance(copy, FetchedCheckout):
            try:
                await copy.update()
            except GitError as error:
                raise GitError(f"Cannot fetch from {copy.address.source}: {error}.") from None
            await copy.with_local_work()

    async def hold(self, commit: str) -> None:
        """Keep Gofer's copy of the remote from pruning a commit, whatever becomes of its branch."""
        store = await self.store()
        if isinstance(store, RemoteCopy) and await store.find_commit(commit):
            await store.git("update-ref", f"{held_by(self.id)}{commit}", commit)

    async def _copy(self) -> RemoteCopy | None:
        """Return where fetches go. Gofer never fetches into someone's checkout."""
        source = self.private.source
        if isinstance(source, RemoteCopy):
            return source
        return await fetched_checkout(source, self.settings)

    async def push(self, commit: str, branch: str, large: list[LargeFile]) -> None:
        """The only push that there is: never by force, and to no branch but Gofer's own."""
        address = await self.address()
        assert address and branch.startswith(OWN_BRANCHES)
        if large:
            await self._upload(address, large)
        try:
            await self._run(address, *_PUSH, "--", address.url, f"{commit}:refs/heads/{branch}")
        except GitError as error:
            reason = str(error).replace("read access", "write access")
            failure = f"Cannot push {branch} to {address.source}: {reason}."
            # The forge may have taken it, and then failed to say so.
            try:
                tip = await self.fetch(f"refs/heads/{branch}")
            except GitError:
                raise GitError(f"{PERHAPS_PUSHED}: {failure} Asking again is safe.") from None
            if tip != commit:
                raise GitError(failure) from None

    async def _upload(self, address: Address, large: list[LargeFile]) -> None:
        """Send content to the forge's Git LFS, from a folder where no `.lfsconfig` has a say."""
        await asyncio.to_thread(gather_in_store, self.private, large)
        config = {
            "remote.origin.url": address.url,
            "lfs.storage": self.private.lfs_store,
            "lfs.locksverify": "false",
        }
        options = (word for key, value in config.items() for word in ("-c", f"{key}={value}"))
        oids = sorted({file.pointer.oid for file in large})
        command = [*options, "lfs", "push", "--object-id", "origin", *oids]
        try:
            await run_remote(command, address, empty_git_dir(self.private.scratch), self.settings)
        except GitError as error:
            names = listed((file.path for file in large), 200)
            raise GitError(
                f"Cannot upload {names} to Git LFS on {address.source}: {error}. "
                "Check that LFS is on there, and that the token may write."
            ) from None

    async def _run(self, address: Address, *arguments: str) -> str:
        return os.fsdecode(
            await run_remote(arguments, address, self.private.git_dir, self.settings)
        )


def describe_failed_push(failure: str) -> str:
    """Return the failure of a pull request under a headline that says what reached the forge."""
    return failure if failure.startswith((PUSHED, PERHAPS_PUSHED)) else f"Not pushed: {failure}"


def held_by(id: str) -> str:
    """Where the refs are that keep a checkout's commits in its mirror."""
    return f"refs/gofer/work/{id}/"
