"""Clients for the providers' APIs. Each SDK is imported only when its provider is used."""

import os
import ssl
import warnings
from functools import cache
from typing import Any

import httpx2
import pydantic_ai
from pydantic_ai.exceptions import DeprecatedModelWarning
from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile

from subagents.base.proxies import proxy_for
from subagents.settings import Settings
from subagents.settings.model_names import ModelName
from subagents.settings.models import is_local

pydantic_ai.BANNER_ENABLED = False  # This also stops its daily check for updates.
warnings.filterwarnings("ignore", category=DeprecatedModelWarning)  # Gofer has its own notice.

_LOCAL_SERVER_PROFILE: Any = {
    # A small model may ignore a tool that it is told to call, but can be held to a schema.
    "default_structured_output_mode": "native",
    "openai_chat_supports_max_completion_tokens": False,
    "supports_thinking": True,
    # The first is Ollama's switch, and the second that of llama.cpp and vLLM.
    "openai_chat_thinking_false_body": {
        "reasoning_effort": "none",
        "chat_template_kwargs": {"enable_thinking": False},
    },
}
# OpenAI publishes no table of the longest replies. Too high a figure is refused, and then halved.
_REASONING_MODEL_ROOM = 100_000
_OTHER_MODEL_ROOM = 16_384
_LOCAL_MODEL_ROOM = 8192


def reply_room(profile: ModelProfile, model: ModelName, settings: Settings) -> int:
    """Return the most tokens that one reply of `model` can have, its thoughts included."""
    if is_local(settings, model):
        return settings.context_tokens or _LOCAL_MODEL_ROOM
    published = profile.get("anthropic_max_output_tokens")
    if isinstance(published, int):
        return published
    return _REASONING_MODEL_ROOM if profile.get("supports_thinking") else _OTHER_MODEL_ROOM


def address_of(model: ModelName, settings: Settings) -> str:
    """Return the base URL of the API that serves `model`."""
    if model.provider == "anthropic":
        return settings.anthropic_base_url or "https://api.anthropic.com"
    return settings.openai_base_url or "https://api.openai.com/v1"


def tls_context() -> ssl.SSLContext:
    """Return the TLS settings that all clients share, since reading the certificates is slow."""
    return _tls_context_for(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _tls_context_for(*_variables: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def http_client(address: str) -> httpx2.AsyncClient:
    """Create a client that reaches `address` through the operator's proxy, if any. This blocks."""
    proxy = proxy_for(address)
    transport = httpx2.AsyncHTTPTransport(
        verify=tls_context(),
        proxy=proxy.url if proxy else None,
        limits=httpx2.Limits(max_keepalive_connections=100),
    )
    return httpx2.AsyncClient(transport=transport, follow_redirects=True)


def connect(model: ModelName, settings: Settings) -> Model:
    """Create the client for `model`, with the SDK's own retries turned off.

    This is slow on first use, so call it off the event loop.
    """
    address = address_of(model, settings)
    http = http_client(address)
    connect_provider = _connect_anthropic if model.provider == "anthropic" else _connect_openai
    return connect_provider(model, settings, base_url=address, http_client=http, max_retries=0)


def _connect_anthropic(model: ModelName, settings: Settings, **options: Any) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(api_key=settings.anthropic_api_key, **options)
    _ = client.beta.messages  # This makes the SDK import now, and not during the first request.
    return AnthropicModel(model.name, provider=AnthropicProvider(anthropic_client=client))


def _connect_openai(model: ModelName, settings: Settings, **options: Any) -> Model:
    """Create a client for an OpenAI or local model, on the API that lets it call tools."""
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(api_key=settings.openai_api_key or "unused", **options)
    name = model.name
    provider = OpenAIProvider(openai_client=client)
    if is_local(settings, model):
        return OpenAIChatModel(name, provider=provider, profile=_LOCAL_SERVER_PROFILE)
    profile = provider.model_profile(name) or {}
    may_think = profile.get("supports_thinking") and settings.thinking not in (None, "off")
    needs_responses_api = may_think or profile.get("thinking_always_enabled") or "-codex" in name
    if needs_responses_api:
        # That API would otherwise store the conversation at OpenAI.
        unstored: Any = {"openai_store": False}
        return OpenAIResponsesModel(name, provider=provider, settings=unstored)
    # Over Chat Completions, the newer models refuse every tool while they reason.
    if profile.get("openai_chat_function_tools_require_reasoning_off"):
        return OpenAIChatModel(name, provider=provider, settings={"thinking": False})
    return OpenAIChatModel(name, provider=provider)


async def disconnect(model: Model) -> None:
    if model.provider:
        await model.provider.client.close()
