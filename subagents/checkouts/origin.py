"""The remote that a checkout's work comes from and goes to. No checkout's config has a say."""

import asyncio
import os
import re
from dataclasses import dataclass

from subagents.base.errors import GitError
from subagents.base.text import listed
from subagents.checkouts.folder import empty_git_dir
from subagents.checkouts.large_files import LargeFile, gather_in_store
from subagents.checkouts.private_git import PrivateGit
from subagents.forges.hosts import recognised, site_of
from subagents.git.repository import Repository
from subagents.mirrors.address import Address, stored_address
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.network import NO_SUCH_REF, run_remote
from subagents.mirrors.transfer import Transfer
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

    @property
    def _store(self) -> Repository:
        """Where fetches go. Gofer never fetches into someone's checkout."""
        source = self.private.source
        return source if isinstance(source, Mirror) else self.private

    @property
    def branches(self) -> str:
        """Where the repository keeps the remote's branches."""
        return "refs/heads/" if self.private.source.layout.bare else "refs/remotes/origin/"

    async def address(self) -> Address | None:
        """None for a repository in the workspace that is on no forge that Gofer is set up for."""
        if isinstance(source := self.private.source, Mirror):
            return source.address
        remote = await source.remote()
        site, known = site_of(remote, self.settings), recognised(remote, self.settings)
        return stored_address(f"{known.web}.git") if known and site and site.is_set_up else None

    async def default_branch(self) -> str | None:
        source = self.private.source
        if not isinstance(source, Mirror) and (address := await self.address()):
            listed = await self._run(address, "ls-remote", "--symref", "--", address.url, "HEAD")
            return next(iter(re.findall(r"(?m)^ref: refs/heads/(.+)\tHEAD$", listed)), None)
        head = "HEAD" if source.layout.bare else f"{self.branches}HEAD"
        named = await source.git("symbolic-ref", "-q", head, ok=(0, 1))
        return named.text.removeprefix(self.branches) or None

    async def branch_holding(self, commit: str) -> str | None:
        """The branch that ends there, else the default one, else any. None for a fork's commit."""
        layout = "--format=%(objectname) %(refname)"
        source, default = self.private.source, await self.default_branch()
        listed = await source.git(
            "for-each-ref", layout, "--contains", commit, self.branches, ok=(0, 129)
        )
        rows = (line.partition(f" {self.branches}") for line in listed.text.splitlines())
        ranked = [(tip != commit, name != default, name) for tip, _, name in rows if name != "HEAD"]
        return min(ranked)[2] if ranked else None

    async def fetch_branch(self, typed: str) -> str | None:
        """As `fetch`, for a name that may be none, or a pattern."""
        is_invalid = await self.private.git("check-ref-format", f"refs/heads/{typed}", ok=(0, 1))
        return None if is_invalid.code else await self.fetch(f"refs/heads/{typed}")

    async def fetch(self, ref: str) -> str | None:
        """Where a ref of the remote's is now; None if it has no such ref."""
        if not (address := await self.address()):
            name = ref.replace("refs/heads/", self.branches, 1)
            return await self.private.source.find_commit(name)
        ours = f"{held_by(self.id)}{ref.removeprefix('refs/')}"
        try:
            await Transfer(address, self._store.layout.git_dir, self.settings).fetch_refs(
                {ref: ours}
            )
        except GitError as error:
            if str(error) == NO_SUCH_REF:
                return None
            raise GitError(f"Cannot fetch from {address.source}: {error}.") from None
        await self.hold(commit := await self._store.commit(ours))
        return commit

    async def hold(self, commit: str) -> None:
        """Keep the mirror from pruning a commit, whatever becomes of its branch."""
        if await self._store.find_commit(commit):
            await self._store.git("update-ref", f"{held_by(self.id)}{commit}", commit)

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
