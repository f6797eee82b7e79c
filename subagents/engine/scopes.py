"""Narrowing all the repositories that there are for a caller to those of their channel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from subagents.admin.rules import ServerRules
from subagents.core.caller import Caller
from subagents.core.scope import Scope
from subagents.core.workspace import WorkspaceContents
from subagents.git.repository import Repository


@dataclass(frozen=True)
class AvailableToCaller:
    """What is there for a caller before anything is narrowed."""

    workspace: WorkspaceContents
    mirrors: Sequence[Repository] = ()
    # The keys of repositories, by channel id.
    bindings: Mapping[str, set[str]] = field(default_factory=dict)
    rules: ServerRules = field(default_factory=ServerRules)


def whole_scope(available: AvailableToCaller, caller: Caller, depth: int) -> Scope:
    """Return every available repository, sorted by name, whatever is bound to the channel.

    `depth` is how many folders deep the workspace was searched, for the advice if there is none.
    """
    repositories = [*available.workspace.checkouts, *available.mirrors]
    repositories.sort(key=lambda repository: (repository.name.casefold(), repository.name))
    add_command = "gofer repo add" if caller.at_terminal else "/repo add"
    return Scope(
        tuple(repositories),
        unreadable=tuple(available.workspace.unreadable),
        empty_advice=(
            f"No git repository in the workspace, looking {depth} "
            "folders deep. Set GOFER_WORKSPACE to the folder that holds your repositories, "
            f"or mirror one with {add_command}."
        ),
    )


def bound_scope(available: AvailableToCaller, caller: Caller, depth: int) -> Scope:
    """Return the repositories that the caller's channel sees.

    Once a server has bound any channel, each channel sees only what is bound to it. A thread sees
    what its channel does. `depth` is as in `whole_scope`.
    """
    everything = whole_scope(available, caller, depth)
    if not available.bindings:
        return everything
    channel_id = caller.parent_channel_id or caller.channel_id or ""
    keys = available.bindings.get(channel_id, set())
    if keys:
        advice = (
            "This channel's repositories are gone. An admin can give it others with /repo bind."
        )
    else:
        advice = (
            "No repository is bound to this channel. Ask in one that has yours, "
            "or have an admin run /repo bind here."
        )
    bound = tuple(repository for repository in everything.repositories if repository.key in keys)
    return Scope(bound, whole_workspace=False, empty_advice=advice)
