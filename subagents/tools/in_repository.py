"""The argument with which a tool's call names a repository."""

from dataclasses import dataclass, field

from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.selection.names import find_named
from subagents.inputs.selection.queries import select_one


@dataclass(frozen=True, kw_only=True)
class InRepository:
    repo: str = field(default="", metadata={"description": "Leave out if there is only one."})

    async def repository(self, context: Context) -> Repository:
        """By its exact name, since a guess could act in the wrong place."""
        if self.repo.strip():
            return find_named(context.scope.repositories, self.repo)[0]
        own = list(context.workbench.own.values()) if context.workbench else []
        return own[0].source if len(own) == 1 else await select_one(context, None)
