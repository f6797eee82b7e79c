"""Which model answers, and which one stands in for it."""

import re
from datetime import UTC, date, datetime
from typing import Literal

from subagents.base.errors import UsageError
from subagents.settings.model_names import ModelName, Provider, parse_model
from subagents.settings.schema import Settings

Role = Literal["subagent", "chat"]

_DEFAULTS: dict[Role, dict[Provider, str]] = {
    "subagent": {"anthropic": "claude-haiku-4-5-20251001", "openai": "gpt-4o-mini"},
    "chat": {"anthropic": "claude-sonnet-5-5", "openai": "gpt-5.6-terra"},
}
# From that day on, the successor is the default. A test holds these to pydantic-ai's table.
SUCCESSORS = {"gpt-4o-mini": (date(2027, 1, 14), "gpt-6-luna")}
_OPENAIS_OWN = re.compile(r"gpt-\d|o\d")


def today() -> date:
    return datetime.now(UTC).date()


def is_local(settings: Settings, model: ModelName) -> bool:
    """Whether a server such as Ollama, llama.cpp or vLLM runs it."""
    url = settings.openai_base_url
    is_own_server = url and (url.startswith("http://") or not settings.openai_api_key)
    return bool(is_own_server and model.provider == "openai" and not _OPENAIS_OWN.match(model.name))


def window_of(settings: Settings, model: ModelName) -> int | None:
    """Its context size in tokens, if the operator has stated one."""
    return settings.context_tokens if is_local(settings, model) else None


def providers(settings: Settings) -> list[Provider]:
    """The providers that can be called, in order of preference. A local server needs no key."""
    usable: dict[Provider, object] = {
        "anthropic": settings.anthropic_api_key,
        "openai": settings.openai_api_key or settings.openai_base_url,
    }
    return [provider for provider, credential in usable.items() if credential]


def choose_models(settings: Settings, role: Role, wanted: str | None = None) -> list[ModelName]:
    """The model to call, then the other provider's default if that can stand in."""
    usable = providers(settings)
    wanted = wanted or (settings.model if role == "chat" else settings.subagent_model)
    first = parse_model(wanted) if wanted else None
    if not usable:
        raise UsageError(
            "This needs a model. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, "
            "or OPENAI_BASE_URL for a local server."
        )
    first = first or _default(settings, role, usable[0])
    if first.provider not in usable:
        raise UsageError(f"{first.name} needs {first.provider.upper()}_API_KEY. Set it.")
    # Someone who runs a local model has not agreed to send its work elsewhere.
    if is_local(settings, first) or not settings.openai_api_key:
        return [first]
    others = [other for other in usable if other != first.provider]
    return [first, *(_default(settings, role, other) for other in others)]


def _default(settings: Settings, role: Role, provider: Provider) -> ModelName:
    # A local server has no hosted model, so the one that is named serves both roles.
    for named in map(parse_model, filter(None, (settings.subagent_model, settings.model))):
        if named.provider == provider and is_local(settings, named):
            return named
    name = _DEFAULTS[role][provider]
    if name in SUCCESSORS and today() >= SUCCESSORS[name][0]:
        name = SUCCESSORS[name][1]
    return ModelName(provider, name)


def models_in_use(settings: Settings) -> list[ModelName]:
    """Those that the settings choose, and the one that would stand in for errands."""
    names = [*choose_models(settings, "subagent"), choose_models(settings, "chat")[0]]
    return list(dict.fromkeys([*names, *map(parse_model, settings.models.values())]))


def is_named(settings: Settings, model: ModelName) -> bool:
    """Rather than a default of Gofer's."""
    named = filter(None, (settings.model, settings.subagent_model, *settings.models.values()))
    return model in map(parse_model, named)
