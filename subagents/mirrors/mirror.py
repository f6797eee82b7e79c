"""A repository that Gofer keeps a bare copy of. Its files are those of one commit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from subagents.git.environment import git_environment
from subagents.git.remote import Remote
from subagents.git.repository import Changes, Repository
from subagents.mirrors.address import Address
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.state import read_state

if TYPE_CHECKING:
    from subagents.context import Context
    from subagents.engine import Engine
    from subagents.git.status import Status


@dataclass(frozen=True, kw_only=True)
class Mirror(Repository):
    id: str
    address: Address
    # The server that added it; None for the operator's, which every server may see.
    guild_id: str | None
    is_private: bool
    engine: Engine = field(compare=False, repr=False)

    def latest(self) -> Self:
        """With its files read at the default branch as last fetched."""
        return replace(self, revision=read_state(self.path).head or "HEAD")

    async def environment(self) -> dict[str, str]:
        return git_environment() | {"GIT_DIR": str(self.path)}

    async def status(self) -> Status:
        from subagents.mirrors.status import MirrorReader

        return await self.engine.service(MirrorReader).status(self)

    async def changes(self, context: Context, spec: str | None = None) -> Changes:
        from subagents.mirrors.changes import mirror_changes

        return await mirror_changes(context, self, spec)

    async def at(self, revision: str) -> Self:
        if not await self.find_commit(revision):  # It may have been pushed a moment ago.
            await self.engine.service(Fetcher).fetch([self], patience=self.timeout)
        return await super().at(revision)

    async def files(self) -> list[str]:
        is_empty = self.revision == "HEAD" and not await self.find_commit("HEAD")
        return [] if is_empty else await super().files()

    async def remote(self, preferred: str = "origin") -> Remote | None:
        return self.address.remote and self.address.remote.recognised(self.engine.settings)
