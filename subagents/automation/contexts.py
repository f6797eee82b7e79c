"""What work may see and do when its words go to a forge with nobody reading them first."""

from collections.abc import Iterable
from dataclasses import replace

from subagents.admin.policy import may_approve
from subagents.core.scope import Scope
from subagents.engine import Context
from subagents.git.repository import Repository


def confined_to(context: Context, repository: Repository) -> Context:
    """Return a context that knows one repository, and nothing of the channel or its notes."""
    scope = Scope((repository,), whole_workspace=False)
    return replace(context, scope=scope, channel=None, recent_messages=None, is_for_forge=True)


async def with_standing_consent(context: Context, tools: Iterable[str]) -> Context:
    """Return a context in which `tools` need no approval, if the caller may give their own."""
    if not await may_approve(context.database, context.caller, context.caller):
        return context
    return replace(context, permissions=context.permissions.granting(tools))
