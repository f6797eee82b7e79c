"""The repositories that Gofer keeps a bare copy of, whose files are those of one commit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from subagents.forges.hosts import with_known_forge
from subagents.git.environment import git_environment
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.git.status import Status
from subagents.mirrors.address import Address
from subagents.mirrors.folders import staging_folder
from subagents.mirrors.state import FetchState, read_state
from subagents.mirrors.transfer import Transfer
from subagents.settings.schema import Settings


@dataclass(frozen=True, kw_only=True)
class RemoteCopy(Repository):
    """A git folder of Gofer's own, into which it fetches from a remote."""

    id: str
    address: Address
    settings: Settings = field(compare=False, repr=False)

    @property
    def fetch_patience(self) -> float:
        """How many seconds a reader waits for a fetch, before it goes on with what there is."""
        return self.timeout

    def transfer(self) -> Transfer:
        """Return the object that fetches from the remote into this git folder."""
        return Transfer(
            self.address, self.layout.git_dir, self.settings, branch_prefix=self.remote_branches
        )

    @abstractmethod
    async def update(self) -> FetchState:
        """Fetch all branches, tags and snapshots. Raise GitError if that fails."""


@dataclass(frozen=True, kw_only=True)
class Mirror(RemoteCopy):
    """A bare copy of a remote repository, which the operator or a server's admin has added."""

    # The id of the server that added it is None for the operator's, which every server may see.
    guild_id: str | None
    is_private: bool
    # The catalog supplies these, so that all who hold this mirror share one fetch and one status.
    fetch: Callable[[Iterable[Mirror], float], Awaitable[None]] = field(compare=False, repr=False)
    read_status: Callable[[Mirror], Awaitable[Status]] = field(compare=False, repr=False)

    @property
    def key(self) -> str:
        return f"mirror:{self.id}"

    @property
    def known_as(self) -> tuple[str, ...]:
        """The names that a rule about paths may have for the mirror.

        They include its name without the part of its id that `Mirrors.named` adds when a name is
        taken, and the name that a clone would get.
        """
        return (self.name, self.name.removesuffix(f"-{self.id[:6]}"), self.address.names[0])

    @property
    def results_folder(self) -> Path:
        return self.path

    def latest(self) -> Self:
        """Return the mirror with its files read at the default branch, as last fetched."""
        return replace(self, revision=read_state(self.path).head or "HEAD")

    async def update(self) -> FetchState:
        """Fetch from the remote, and clone it anew if the mirror has no folder on this host."""
        if self.path.exists():
            return await self.transfer().update()
        # Another host added the mirror, or its folder was lost.
        async with staging_folder(self.settings) as folder:
            state = await replace(self.transfer(), folder=folder).update()
            with suppress(OSError):  # Another process was quicker.
                folder.rename(self.path)
        return state

    async def environment(self) -> dict[str, str]:
        return git_environment() | {"GIT_DIR": str(self.path)}

    async def status(self) -> Status:
        return await self.read_status(self)

    async def at(self, revision: str) -> Self:
        """Return the mirror with its files read at a revision, fetching it if need be."""
        if not await self.find_commit(revision):  # It may have been pushed a moment ago.
            await self.fetch([self], self.timeout)
        return await super().at(revision)

    async def files(self) -> list[str]:
        is_empty = self.revision == "HEAD" and not await self.find_commit("HEAD")
        return [] if is_empty else await super().files()

    async def remote(self, preferred: str = "origin") -> Remote | None:
        return with_known_forge(self.address.remote, self.settings)
