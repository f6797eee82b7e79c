"""What is there for a caller before anything is narrowed: repositories, bindings and rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from subagents.control.rules import Rules

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from subagents.context import Caller
    from subagents.engine import Engine
    from subagents.mirrors.mirror import Mirror
    from subagents.workspace import Contents


@dataclass(frozen=True)
class Surroundings:
    workspace: Contents
    mirrors: Sequence[Mirror] = ()
    # The keys of repositories, by channel id.
    bindings: Mapping[str, set[str]] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)


async def read_surroundings(engine: Engine, caller: Caller) -> Surroundings:
    """Read afresh for every run, in one visit to the database. If that cannot tell, this raises.

    The mirrors are the operator's and those of the caller's server. A direct message has no
    server. The terminal, whose user owns the disk, has every server's.
    """
    workspace, guild_id = await engine.workspace.contents(), caller.guild_id
    # The terminal cannot afford to load the database only to learn that it holds no mirror.
    has_mirrors = caller.at_terminal and any(engine.settings.home.glob("mirrors/*.git"))
    if (caller.at_terminal and not has_mirrors) or not engine.has_store:
        return Surroundings(workspace)
    store = await engine.store()
    from subagents.mirrors.catalog import named_mirrors
    from subagents.store.mirrors import bindings_of, mirrors_of
    from subagents.store.rules import find_rules

    def read(session: Session) -> Surroundings:
        rows = mirrors_of(session, guild_id, everyone=caller.at_terminal)
        mirrors = named_mirrors(engine, rows, workspace)
        if not guild_id:
            return Surroundings(workspace, mirrors)
        bindings, rules = bindings_of(session, guild_id), find_rules(session, guild_id)
        return Surroundings(workspace, mirrors, bindings, rules)

    return await store.read(read)
