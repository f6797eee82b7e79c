"""What a subagent gets from its caller: the same or less, and which model."""

from dataclasses import replace

from subagents.agents.limits import TokenLimit
from subagents.agents.types import DELEGATION, STATELESS, AgentType
from subagents.base.errors import UsageError
from subagents.base.text import one_line, shorten
from subagents.engine import Context
from subagents.settings.model_names import parse_model
from subagents.settings.models import choose_models


def inherit(caller: Context, agent: AgentType, depth: int) -> Context:
    """The context of an agent of this type, `depth` delegations below the one that leads."""
    settings = caller.settings
    too_deep = DELEGATION if depth >= settings.max_subagent_depth else ()
    permissions = caller.permissions.narrowed(
        tools=settings.subagent_allowed_tools or None,
        deny=(*settings.subagent_denied_tools, *too_deep),
    ).narrowed(
        profile="locked" if agent.read_only else None, tools=agent.tools, deny=agent.denied_tools
    )
    limits = (*caller.limits, TokenLimit(settings.max_subagent_tokens))
    return replace(caller, permissions=permissions, limits=limits)


def model_for(context: Context, agent: AgentType, callers_model: str | None) -> str | None:
    """The model that an agent asks for. None leaves it to the operator's settings."""
    settings = context.settings
    if agent.name == STATELESS.name:
        return settings.subagent_model or callers_model
    wanted = (agent.model or "haiku").lower()
    if agent.name in context.models or wanted == "haiku":
        return None
    if wanted == "inherit" and callers_model:
        return callers_model
    if wanted in ("inherit", "sonnet", "opus"):
        return str(choose_models(settings, "chat", context.models.get("chat"))[0])
    try:
        model = choose_models(settings, "subagent", agent.model)[0]
        if not settings.allowed_models or model in map(parse_model, settings.allowed_models):
            return str(model)
    except UsageError:
        pass
    context.span.notice(
        f"{agent.name} asks for the model {shorten(one_line(wanted), 60)}, which cannot be used "
        "here, so it ran on the subagents' model."
    )
    return None
