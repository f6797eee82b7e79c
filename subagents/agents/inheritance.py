"""What a subagent inherits from its caller: permissions, limits and a model."""

from dataclasses import replace

from subagents.agents.limits import TokenLimit
from subagents.agents.types import DELEGATION, STATELESS, AgentType
from subagents.base.errors import UsageError
from subagents.base.text import one_line, shorten
from subagents.engine import Context
from subagents.settings.model_names import parse_model
from subagents.settings.models import choose_models


def inherit(caller: Context, agent: AgentType, depth: int) -> Context:
    """Return a subagent's context: its caller's, narrowed by the settings and by its type.

    `depth` is the number of delegations between the agent that leads the team and the subagent.
    """
    settings = caller.settings
    denied = list(settings.subagent_denied_tools)
    if depth >= settings.max_subagent_depth:
        denied += DELEGATION
    by_settings = caller.permissions.narrowed(
        tools=settings.subagent_allowed_tools or None, deny=denied
    )
    permissions = by_settings.narrowed(
        profile="locked" if agent.read_only else None, tools=agent.tools, deny=agent.denied_tools
    )
    limits = (*caller.limits, TokenLimit(settings.max_subagent_tokens))
    return replace(caller, permissions=permissions, limits=limits)


def model_for(context: Context, agent: AgentType, callers_model: str | None) -> str | None:
    """Return the model that an agent's type asks for, or None to follow the settings.

    `haiku` stands for the subagents' model, and `sonnet` and `opus` for the chat model. `inherit`
    stands for `callers_model`, or else the chat model. A model that cannot be used here gives a
    notice, and None.
    """
    settings = context.settings
    if agent.name == STATELESS.name:
        return settings.subagent_model or callers_model
    wanted = (agent.model or "haiku").lower()
    has_model_in_settings = agent.name in context.models
    if has_model_in_settings or wanted == "haiku":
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
