"""Which model answers, and which one stands in for it."""

from typing import Literal

from subagents.base.errors import UsageError
from subagents.settings.model_names import ModelName, Provider, parse_model
from subagents.settings.schema import Settings

Role = Literal["subagent", "chat"]

_DEFAULTS: dict[Role, dict[Provider, str]] = {
    "subagent": {"anthropic": "claude-haiku-4-5-20251001", "openai": "gpt-4o-mini"},
    "chat": {"anthropic": "claude-sonnet-5-5", "openai": "gpt-5.6-terra"},
}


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
    first = first or ModelName(usable[0], _DEFAULTS[role][usable[0]])
    if first.provider not in usable:
        raise UsageError(f"{first.name} needs {first.provider.upper()}_API_KEY. Set it.")
    # Someone who runs a local model with no key has not agreed to send their code elsewhere.
    others = [other for other in usable if other != first.provider and settings.openai_api_key]
    return [first, *(ModelName(other, _DEFAULTS[role][other]) for other in others)]
