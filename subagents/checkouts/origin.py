"""The remote that a checkout's work comes from and goes to. No hook or push URL has a say."""

import asyncio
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
# A failure begins with one of these if it would be untrue to say that nothing was pushed.
PUSHED = "Pushed, but not finished"
PERHAPS_PUSHED = "Perhaps pushed"
_PUSH = ("push", "--progress", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")


@dataclass(frozen=True)
class WorkOrigin:
    """Fetches from, and pushes to, the remote of one checkout of Gofer's."""

    settings: Settings
    private: PrivateGit
    # The checkout's id names the refs that hold its commits.
    id: str

    async def store(self) -> Repository:
        """Return the repository that has the remote's branches, as they were last fetched."""
        remote_copy = await self._remote_copy()
        if remote_copy is None or not read_state(remote_copy.layout.git_dir).fetched_at:
            return self.private.source
        self.private.refresh_alternates()
        return remote_copy

    async def address(self) -> Address | None:
        """Return the remote's address, or None if Gofer does not fetch from that remote."""
        remote_copy = await self._remote_copy()
        return remote_copy.address if remote_copy else None

    async def default_branch(self) -> str | None:
        """Return the name of the remote's default branch, or None if it is unknown."""
        store = await self.store()
        head = "HEAD" if store.layout.bare else f"{store.remote_branches}HEAD"
        target = await symbolic_ref_target(store.git, head)
        return target.removeprefix(store.remote_branches) if target else None

    async def branch_holding(self, commit: str) -> str | None:
        """Return a branch of the remote that has the commit, or None, as for a fork's commit.

        A branch that ends at the commit is preferred, and then the default branch.
        """
        store = await self.store()
        default = await self.default_branch()
        refs = await list_refs(store.git, store.remote_branches, containing=commit)
        tips = {ref.removeprefix(store.remote_branches): tip for ref, tip in refs.items()}
        tips.pop("HEAD", None)
        return min(
            tips, key=lambda name: (tips[name] != commit, name != default, name), default=None
        )

    async def is_only_fetched(self, commit: str) -> bool:
        """Return whether Gofer has a commit from the remote, and not from someone's checkout."""
        source = self.private.source
        return isinstance(source, RemoteCopy) or not await source.find_commit(commit)

    async def fetch_branch(self, typed: str) -> str | None:
        """Fetch a branch by a name that someone typed, and return its commit.

        Return None if the remote has no such branch, or if the name is not a valid one.
        """
        ref = f"refs/heads/{typed}"
        name_check = await self.private.git("check-ref-format", ref, ok=(0, 1))
        if name_check.code:
            return None
        return await self.fetch(ref)

    async def fetch(self, ref: str) -> str | None:
        """Fetch a ref from the remote, and return its commit, or None if there is no such ref.

        If Gofer does not fetch from that remote, the answer is what the checkout last saw.
        """
        source = self.private.source
        remote_copy = await self._remote_copy()
        if remote_copy is None:
            return await source.find_commit(ref.replace("refs/heads/", source.remote_branches, 1))
        was_never_fetched = not read_state(remote_copy.layout.git_dir).fetched_at
        if was_never_fetched:
            await self.fetch_all_refs()
        held_ref = f"{held_refs_prefix(self.id)}{ref.removeprefix('refs/')}"
        try:
            await remote_copy.transfer().fetch_refs({ref: held_ref})
        except GitError as error:
            if str(error) == NO_SUCH_REF:
                return None
            raise GitError(f"Cannot fetch from {remote_copy.address.source}: {error}.") from None
        commit = await remote_copy.commit(held_ref)
        # The next fetch may move `held_ref`, so the commit gets a ref of its own.
        await self.hold(commit)
        return commit

    async def fetch_all_refs(self) -> None:
        """Fetch all that the remote of a checkout has. A mirror is kept fetched already."""
        remote_copy = await self._remote_copy()
        if isinstance(remote_copy, FetchedCheckout):
            try:
                await remote_copy.update()
            except GitError as error:
                raise GitError(
                    f"Cannot fetch from {remote_copy.address.source}: {error}."
                ) from None
            await remote_copy.with_local_work()

    async def hold(self, commit: str) -> None:
        """Keep Gofer's copy of the remote from pruning a commit, whatever becomes of its branch."""
        store = await self.store()
        if isinstance(store, RemoteCopy) and await store.find_commit(commit):
            await store.git("update-ref", f"{held_refs_prefix(self.id)}{commit}", commit)

    async def _remote_copy(self) -> RemoteCopy | None:
        """Return the copy that fetches go into, or None if Gofer does not fetch from that remote.

        Gofer never fetches into someone's checkout.
        """
        source = self.private.source
        if isinstance(source, RemoteCopy):
            return source
        return await fetched_checkout(source, self.settings)

    async def push(self, commit: str, branch: str, large: list[LargeFile]) -> None:
        """Push a commit to a branch of Gofer's, after uploading the content of its `large` files.

        This is the only push of Gofer's work. It is never by force, and never to any other branch.
        """
        address = await self.address()
        assert address and branch.startswith(OWN_BRANCHES)
        if large:
            await self._upload_large_files(address, large)
        try:
            command = (*_PUSH, "--", address.url, f"{commit}:refs/heads/{branch}")
            await run_remote(command, address, self.private.git_dir, self.settings)
        except GitError as error:
            # The explanations of failures are worded for a fetch.
            reason = str(error).replace("read access", "write access")
            failure = f"Cannot push {branch} to {address.source}: {reason}."
            # The forge may have taken the push, and then failed to say so.
            try:
                tip = await self.fetch(f"refs/heads/{branch}")
            except GitError:
                raise GitError(f"{PERHAPS_PUSHED}: {failure} Asking again is safe.") from None
            if tip != commit:
                raise GitError(failure) from None

    async def _upload_large_files(self, address: Address, large: list[LargeFile]) -> None:
        """Send content to the forge's Git LFS, from a folder where no `.lfsconfig` has a say."""
        await asyncio.to_thread(gather_in_store, self.private, large)
        config = {
            "remote.origin.url": address.url,
            "lfs.storage": self.private.lfs_store,
            "lfs.locksverify": "false",
        }
        options = []
        for key, value in config.items():
            options += ["-c", f"{key}={value}"]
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


def describe_failed_push(failure: str) -> str:
    """Return the failure of a pull request under a headline that says what reached the forge."""
    return failure if failure.startswith((PUSHED, PERHAPS_PUSHED)) else f"Not pushed: {failure}"


def held_refs_prefix(checkout_id: str) -> str:
    """Return the prefix of the refs that keep a checkout's commits in its mirror."""
    return f"refs/gofer/work/{checkout_id}/"
