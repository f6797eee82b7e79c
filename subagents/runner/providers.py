"""Clients for the two wire formats. Each SDK is imported only when its provider is used."""

import logging
import re
import warnings
from typing import Any

import pydantic_ai
from pydantic_ai.exceptions import DeprecatedModelWarning
from pydantic_ai.models import Model

from subagents.settings import Settings
from subagents.settings.model_names import ModelName

pydantic_ai.BANNER_ENABLED = False  # This also stops its daily check for updates.
warnings.filterwarnings("ignore", category=DeprecatedModelWarning)  # `connect` says it plainly.

log = logging.getLogger(__name__)

_OPENAIS_OWN = re.compile(r"gpt-\d|o\d")
# A small model may ignore a tool that it is told to call, but its server can hold it to a schema.
# Some of these servers also know only the older name of the token limit.
_LOCAL_SERVER: Any = {
    "default_structured_output_mode": "native",
    "openai_chat_supports_max_completion_tokens": False,
}


def connect(model: ModelName, settings: Settings) -> Model:
    """Slow on first use, so call it off the event loop. The SDKs' own retries are off."""
    client = (_anthropic if model.provider == "anthropic" else _openai)(model.name, settings)
    if notice := client.profile.get("deprecation"):
        until = f" (retirement on {notice.retirement_date})" if notice.retirement_date else ""
        instead = notice.replacement or "another model"
        log.warning("%s is deprecated%s. Choose %s.", model.name, until, instead)
    return client


def _anthropic(name: str, settings: Settings) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(
        api_key=settings.anthropic_api_key,
        base_url=settings.anthropic_base_url or "https://api.anthropic.com",
        max_retries=0,
    )
    _ = client.beta.messages  # The SDK would import this during the first request.
    return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))


def _openai(name: str, settings: Settings) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(
        api_key=settings.openai_api_key or "unused",
        base_url=settings.openai_base_url or "https://api.openai.com/v1",
        max_retries=0,
    )
    _ = client.chat.completions  # The SDK would import this during the first request.
    provider = OpenAIProvider(openai_client=client)
    if (settings.openai_base_url or "").startswith("http://") and not _OPENAIS_OWN.match(name):
        return OpenAIChatModel(name, provider=provider, profile=_LOCAL_SERVER)
    model = OpenAIChatModel(name, provider=provider)
    # Over Chat Completions, the newer models refuse every tool while they reason.
    if model.profile.get("openai_chat_function_tools_require_reasoning_off"):
        return OpenAIChatModel(name, provider=provider, settings={"thinking": False})
    return model


async def disconnect(model: Model) -> None:
    if model.provider:
        await model.provider.client.close()
