"""Which repositories a caller may see."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from subagents.git.repository import Repository
from subagents.surroundings import Surroundings, read_surroundings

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
    return scope_in(await read_surroundings(engine, caller), engine, caller)


async def unbound_scope(engine: Engine, caller: Caller) -> Scope:
    """What `caller` would see if no channel were bound."""
    return _everything_in(await read_surroundings(engine, caller), engine, caller)


def scope_in(surroundings: Surroundings, engine: Engine, caller: Caller) -> Scope:
    everything = _everything_in(surroundings, engine, caller)
    if not (bindings := surroundings.bindings):
        return everything
    from subagents.mirrors.bindings import binding_key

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


def _everything_in(surroundings: Surroundings, engine: Engine, caller: Caller) -> Scope:
    repositories = [*surroundings.workspace.checkouts, *surroundings.mirrors]
    repositories.sort(key=lambda repository: (repository.name.casefold(), repository.name))
    return Scope(
        tuple(repositories),
        unreadable=tuple(surroundings.workspace.unreadable),
        empty_advice=(
            f"No git repository in the workspace, looking {engine.settings.discovery_depth} "
            "folders deep. Set GOFER_WORKSPACE to the folder that holds your repositories, "
            f"or mirror one with {'gofer repo add' if caller.at_terminal else '/repo add'}."
        ),
    )
