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
        if self.whole_workspace:
            return "*"
        return "\0".join(repository.name for repository in self.repositories)


async def open_scope(engine: Engine, caller: Caller) -> Scope:
    contents = await engine.workspace.contents()
    return Scope(
        tuple(contents.checkouts),
        unreadable=tuple(contents.unreadable),
        empty_advice=(
            f"No git repository in the workspace, looking {engine.settings.discovery_depth} "
            "folders deep. Set GOFER_WORKSPACE to the folder that holds your repositories."
        ),
    )
