"""The argument with which a tool's call names a repository."""

from dataclasses import dataclass, field

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.selection.names import find_named
from subagents.inputs.selection.queries import select_one


@dataclass(frozen=True, kw_only=True)
class InRepository:
    repo: str = field(default="", metadata={"description": "Leave out if there is only one."})

    async def repository(self, context: Context) -> Repository:
        """Return the repository that the call names, or else the only one that it can mean.

        A name must be exact, since a guess could act in the wrong place.
        """
        if self.repo.strip():
            named = find_named(context.scope.repositories, self.repo)
            if len(named) > 1:
                raise UsageError(
                    f"The argument repo names {len(named)} repositories, but this tool works on "
                    "one repository at a time. Call it once for each."
                )
            return named[0]
        own_checkouts = list(context.workbench.own.values()) if context.workbench else []
        if len(own_checkouts) == 1:
            return own_checkouts[0].source
        return await select_one(context, None)
