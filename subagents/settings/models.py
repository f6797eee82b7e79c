"""The choice of the model that answers, and of the one that stands in if it is down."""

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
# A default is replaced by its successor on the day given. A test checks pydantic-ai's dates.
SUCCESSORS = {"gpt-4o-mini": (date(2027, 1, 14), "gpt-6-luna")}
_HOSTED_OPENAI_MODEL = re.compile(r"gpt-\d|o\d")


def today() -> date:
    return datetime.now(UTC).date()


def is_local(settings: Settings, model: ModelName) -> bool:
    """Tell whether `model` runs on the operator's own server, such as Ollama or vLLM.

    OPENAI_BASE_URL is taken for such a server if it is plain http, or is used without a key. A
    model that is named like one of OpenAI's own is never local.
    """
    url = settings.openai_base_url
    is_own_server = url and (url.startswith("http://") or not settings.openai_api_key)
    return bool(
        is_own_server and model.provider == "openai" and not _HOSTED_OPENAI_MODEL.match(model.name)
    )


def window_of(settings: Settings, model: ModelName) -> int | None:
    """Return a local model's context size in tokens, if the operator has stated one."""
    return settings.context_tokens if is_local(settings, model) else None


def providers(settings: Settings) -> list[Provider]:
    """Return the providers that can be called, in order of preference."""
    usable: list[Provider] = []
    if settings.anthropic_api_key:
        usable.append("anthropic")
    # A local server needs no key.
    if settings.openai_api_key or settings.openai_base_url:
        usable.append("openai")
    return usable


def choose_models(settings: Settings, role: Role, wanted: str | None = None) -> list[ModelName]:
    """Return the model to call, followed by the other provider's default if that can stand in.

    `wanted` overrides the settings' model for `role`. Raise UsageError if a key is missing.
    """
    usable = providers(settings)
    if not wanted:
        wanted = settings.model if role == "chat" else settings.subagent_model
    first = parse_model(wanted) if wanted else None
    if not usable:
        raise UsageError(
            "This needs a model. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, "
            "or OPENAI_BASE_URL for a local server."
        )
    if first is None:
        first = _default_model(settings, role, usable[0])
    if first.provider not in usable:
        raise UsageError(f"{first.name} needs {first.provider.upper()}_API_KEY. Set it.")
    # A local model gets no stand-in: its operator has not agreed to send its work elsewhere.
    # Without an OpenAI key, OPENAI_BASE_URL counts as a local server, which is no stand-in either.
    if is_local(settings, first) or not settings.openai_api_key:
        return [first]
    others = [other for other in usable if other != first.provider]
    return [first, *(_default_model(settings, role, other) for other in others)]


def chat_model_of(settings: Settings, provider: Provider) -> ModelName:
    """Return the model of `provider` that answers chat when the settings name none."""
    return _default_model(settings, "chat", provider)


def _default_model(settings: Settings, role: Role, provider: Provider) -> ModelName:
    """Return the model of `provider` to use for `role` when the settings name none for it."""
    # A local server lacks the hosted defaults, so a local model named for one role serves both.
    for named in map(parse_model, filter(None, (settings.subagent_model, settings.model))):
        if named.provider == provider and is_local(settings, named):
            return named
    name = _DEFAULTS[role][provider]
    if name in SUCCESSORS:
        retirement_day, successor = SUCCESSORS[name]
        if today() >= retirement_day:
            name = successor
    return ModelName(provider, name)


def models_in_use(settings: Settings) -> list[ModelName]:
    """Return the models that the settings choose, and the one that would stand in for errands."""
    names = [*choose_models(settings, "subagent"), choose_models(settings, "chat")[0]]
    return list(dict.fromkeys([*names, *map(parse_model, settings.models.values())]))


def is_named(settings: Settings, model: ModelName) -> bool:
    """Tell whether the settings name `model`, as opposed to its being one of Gofer's defaults."""
    named = filter(None, (settings.model, settings.subagent_model, *settings.models.values()))
    return model in map(parse_model, named)
