"""What each well-known agent has to be told, so that it needs only its command."""

import json
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from subagents.base.errors import UsageError
from subagents.settings import Settings
from subagents.settings.model_names import ModelName, Provider, parse_model
from subagents.settings.models import chat_model_of, is_local, providers

# An agent gets these of Gofer's tools, from a server of this name. None of them posts or pushes.
SERVER_NAME = "gofer"
SERVED_TOOLS = (
    *("git_log", "git_show", "git_blame", "git_diff", "radar", "find_issues", "read_issue"),
    *("run_tests", "flaky", "bisect", "prove"),
)
# Gofer answers a call of its tools sooner than this, if only to say that it is still running.
_TOOL_SECONDS = 300
_KEY_ADVICE = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY (or OPENAI_BASE_URL for a local server)",
}


@dataclass(frozen=True)
class Endpoint:
    """Where an agent finds its model in one run."""

    url: str
    # The agent takes this for a key. It is good only at `url`, and only during the run.
    token: str
    model: ModelName
    is_local: bool


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """One kind of agent."""

    title: str
    # `gofer init` suggests this name for its table.
    name: str = ""
    # Its command has one of these as a program or a package. The first is the usual one.
    programs: tuple[str, ...] = ()
    # These make it speak ACP, and are added to a command that has no arguments.
    arguments: tuple[str, ...] = ()
    providers: tuple[Provider, ...] = ("anthropic", "openai")
    # This is the advice if it exits as it starts.
    requirement: str = ""
    # This returns its own variables, beside those that the providers' SDKs read.
    variables: Callable[[Endpoint], dict[str, str]] = lambda endpoint: {}
    # This is sent as the `_meta` of the request for a session.
    session_options: Mapping[str, Any] = field(default_factory=dict)
    # Its modes in which it asks before each command, and in which it leaves that to the sandbox.
    asking_mode: str = ""
    free_mode: str = ""


def _claude_variables(endpoint: Endpoint) -> dict[str, str]:
    return {
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # Its process ends with its answer, and would take such tasks with it.
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        "CLAUDE_CODE_DISABLE_CRON": "1",
        "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
        "IS_SANDBOX": "1",
        "MCP_TOOL_TIMEOUT": str(_TOOL_SECONDS * 1000),
    }


def _codex_variables(endpoint: Endpoint) -> dict[str, str]:
    provider = {"name": "Gofer", "base_url": f"{endpoint.url}/v1", "env_key": "OPENAI_API_KEY"}
    config = {
        "model": endpoint.model.name,
        "model_provider": "gofer",
        "model_providers": {"gofer": provider},
        "web_search": "disabled",
        "tools": {"update_plan": {"enabled": True}},
        "analytics": {"enabled": False},
    }
    return {
        "CODEX_CONFIG": json.dumps(config),
        "MODEL_PROVIDER": "gofer",
        # Its own sandbox cannot be set up inside Gofer's.
        "INITIAL_AGENT_MODE": "agent-full-access",
    }


def _opencode_variables(endpoint: Endpoint) -> dict[str, str]:
    model = endpoint.model
    provider: dict[str, object] = {
        "options": {"baseURL": f"{endpoint.url}/v1", "apiKey": endpoint.token},
        "models": {model.name: {}},
    }
    provider_name: str = model.provider
    if endpoint.is_local:  # Its `openai` provider needs the Responses API.
        provider_name = "gofer"
        provider["npm"] = "@ai-sdk/openai-compatible"
    config = {
        "model": f"{provider_name}/{model.name}",
        "enabled_providers": [provider_name],
        "provider": {provider_name: provider},
        "share": "disabled",
        # The sandbox decides which folders it sees, and leaves it no web.
        "permission": {"external_directory": "allow", "webfetch": "deny"},
        "experimental": {"mcp_timeout": _TOOL_SECONDS * 1000},
        "agent": {"title": {"disable": True}},
        # Gofer's undo covers its edits.
        "snapshot": False,
    }
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
    }


ADAPTERS = (
    Adapter(
        title="Claude Code",
        name="claude",
        programs=("claude-agent-acp", "claude-code-acp"),
        providers=("anthropic",),
        requirement="It needs Node 22 or later on Gofer's PATH.",
        variables=_claude_variables,
        # Gofer tests and proposes the checkout itself, and not a worktree in it.
        session_options={"claudeCode": {"options": {"disallowedTools": ["EnterWorktree"]}}},
        asking_mode="default",
        free_mode="bypassPermissions",
    ),
    Adapter(
        title="Codex",
        name="codex",
        programs=("codex-acp",),
        providers=("openai",),
        requirement="It needs Node 22 or later on Gofer's PATH.",
        variables=_codex_variables,
    ),
    Adapter(
        title="OpenCode",
        name="opencode",
        programs=("opencode", "opencode-ai"),
        arguments=("acp",),
        variables=_opencode_variables,
    ),
    Adapter(title="Gemini CLI", programs=("gemini", "gemini-cli"), providers=()),
)
_OTHER_AGENT = Adapter(title="This agent")


def adapter_for(command: Sequence[str]) -> Adapter:
    """Return the adapter of the well-known agent that `command` starts, or else a plain one."""
    for word in command:
        package = re.match(r".*/node_modules/(?:@[^/]+/)?([^/.][^/]*)", word)
        program = package[1] if package else word.rpartition("/")[2].partition("@")[0]
        for adapter in ADAPTERS:
            if program in adapter.programs:
                return adapter
    return _OTHER_AGENT


def installed_adapters() -> list[Adapter]:
    """Return the adapters that Gofer can serve, and whose usual program is on the PATH."""
    return [each for each in ADAPTERS if each.providers and shutil.which(each.programs[0])]


def models_for(settings: Settings, adapter: Adapter, wanted: str | None) -> list[ModelName]:
    """Return the model that the agent is told to use, then one of each other provider it may call.

    That is `wanted`, or else the chat model. Raises UsageError if Gofer lacks its provider.
    """
    if not adapter.providers:
        raise UsageError(
            f"{adapter.title} needs a provider that Gofer lacks: it has only Anthropic, OpenAI and "
            "servers that speak as OpenAI does. Use another agent."
        )
    usable = [provider for provider in providers(settings) if provider in adapter.providers]
    if not usable:
        keys = " or ".join(_KEY_ADVICE[provider] for provider in adapter.providers)
        raise UsageError(f"{adapter.title} needs a provider that Gofer has no key for. Set {keys}.")
    models = [chat_model_of(settings, provider) for provider in usable]
    named = wanted or settings.model
    first = parse_model(named) if named else models[0]
    if first.provider not in usable:
        if wanted:
            raise UsageError(f"{adapter.title} cannot use {first.name} here. Name another model.")
        first = models[0]
    # The operator of a local model has not agreed to send its work elsewhere.
    if is_local(settings, first):
        return [first]
    return [first, *(model for model in models if model.provider != first.provider)]
