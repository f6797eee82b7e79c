"""Which repositories a caller may see."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from subagents.git.repository import Repository

if TYPE_CHECKING:
    from subagents.context import Caller
    from subagents.engine import Engine


@dataclass(frozen=True)
class Scope:
    """Everything that a run may read. What is not here does not exist for it."""

    repositories: tuple[Repository, ...]
    # Whether the workspace's files outside any repository may be read too.
    whole_workspace: bool = True
    # Workspace folders that could not be listed.
    unreadable: tuple[str, ...] = ()
    # What to tell someone who finds no repository here.
    empty_advice: str = ""

    @property
    def key(self) -> str:
        """Equal for callers who see the same, so that it can be part of a cache key."""
        places = (f"{repository.name}\0{repository.path}" for repository in self.repositories)
        return "\0".join((str(self.whole_workspace), *places))


async def open_scope(engine: Engine, caller: Caller) -> Scope:
    """What `caller` sees where they are. If the database cannot tell, this raises."""
    everything = await unbound_scope(engine, caller)
    if not caller.guild_id or not engine.has_store:
        return everything
    from subagents.mirrors.bindings import binding_key, read_bindings

    if not (bindings := await read_bindings(engine, caller.guild_id)):
        return everything
    keys = bindings.get(caller.parent_channel_id or caller.channel_id or "", set())
    return Scope(
        tuple(item for item in everything.repositories if binding_key(item) in keys),
        whole_workspace=False,
        empty_advice=(
            "This channel's repositories are gone. An admin can give it others with /repo bind."
            if keys
            else "No repository is bound to this channel. Ask in one that has yours, "
            "or have an admin run /repo bind here."
        ),
    )


async def unbound_scope(engine: Engine, caller: Caller) -> Scope:
    """The workspace, the operator's mirrors and those of the caller's server.

    A direct message has no server. The terminal, whose user owns the disk, has every server's.
    """
    contents = await engine.workspace.contents()
    repositories: list[Repository] = list(contents.checkouts)
    is_terminal = not caller.guild_id and not caller.channel_id
    # The terminal cannot afford to load the database only to learn that it holds no mirror.
    if any(engine.settings.home.glob("mirrors/*.git")) if is_terminal else engine.has_store:
        from subagents.mirrors.catalog import list_mirrors

        repositories += await list_mirrors(engine, caller.guild_id, everyone=is_terminal)
        repositories.sort(key=lambda repository: (repository.name.casefold(), repository.name))
    return Scope(
        tuple(repositories),
        unreadable=tuple(contents.unreadable),
        empty_advice=(
            f"No git repository in the workspace, looking {engine.settings.discovery_depth} "
            "folders deep. Set GOFER_WORKSPACE to the folder that holds your repositories, "
            f"or mirror one with {'gofer repo add' if is_terminal else '/repo add'}."
        ),
    )
