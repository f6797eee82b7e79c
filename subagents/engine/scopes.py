"""From all that there is for a caller to the scope of the place where they ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from subagents.admin.rules import ServerRules
from subagents.core.caller import Caller
from subagents.core.scope import Scope
from subagents.core.workspace import WorkspaceContents
from subagents.git.repository import Repository


@dataclass(frozen=True)
class Available:
    """What is there for a caller before anything is narrowed."""

    workspace: WorkspaceContents
    mirrors: Sequence[Repository] = ()
    # The keys of repositories, by channel id.
    bindings: Mapping[str, set[str]] = field(default_factory=dict)
    rules: ServerRules = field(default_factory=ServerRules)


def whole_scope(available: Available, caller: Caller, depth: int) -> Scope:
    repositories = [*available.workspace.checkouts, *available.mirrors]
    repositories.sort(key=lambda repository: (repository.name.casefold(), repository.name))
    return Scope(
        tuple(repositories),
        unreadable=tuple(available.workspace.unreadable),
        empty_advice=(
            f"No git repository in the workspace, looking {depth} "
            "folders deep. Set GOFER_WORKSPACE to the folder that holds your repositories, "
            f"or mirror one with {'gofer repo add' if caller.at_terminal else '/repo add'}."
        ),
    )


def bound_scope(available: Available, caller: Caller, depth: int) -> Scope:
    """Once a server has bound any channel, each sees only what is bound to it."""
    everything = whole_scope(available, caller, depth)
    if not available.bindings:
        return everything
    keys = available.bindings.get(caller.parent_channel_id or caller.channel_id or "", set())
    return Scope(
        tuple(item for item in everything.repositories if item.key in keys),
        whole_workspace=False,
        empty_advice=(
            "This channel's repositories are gone. An admin can give it others with /repo bind."
            if keys
            else "No repository is bound to this channel. Ask in one that has yours, "
            "or have an admin run /repo bind here."
        ),
    )
